mod lossless;

use std::io::Cursor;
use std::iter;

use image_webp::WebPDecoder;

use crate::error::{Error, undecodable};
use crate::header::Header;
use crate::orientation::Orientation;
use crate::pixels::{Pixels, Size, on_white};

const MAX_LOSSY_MEGAPIXELS: u64 = 25;
const MAX_LOSSLESS_MEGAPIXELS: u64 = 16;
/// For animations, and lossy images with transparency.
const MAX_ANIMATED_OR_ALPHA_MEGAPIXELS: u64 = 9;

/// A lossless stream holds groups of prefix codes. A few bytes can describe a group, whose tables
/// take up to `GROUP_MEMORY`, and the decoder has no limit of its own.
const MAX_GROUPS: u64 = 1024;
const GROUP_MEMORY: u64 = 24 << 10;

pub fn header(content: &[u8]) -> Result<Header, Error> {
    let mut decoder = WebPDecoder::new(Cursor::new(content)).map_err(undecodable)?;
    let tables = MAX_GROUPS * GROUP_MEMORY;
    // The decoder copies lossy data.
    let copy = 2 * content.len() as u64;
    let (max_megapixels, per_pixel, besides) = if !decoder.is_lossy() && !decoder.is_animated() {
        (MAX_LOSSLESS_MEGAPIXELS, 8, tables)
    } else if decoder.is_animated() || decoder.has_alpha() {
        (MAX_ANIMATED_OR_ALPHA_MEGAPIXELS, 15, tables + copy)
    } else {
        (MAX_LOSSY_MEGAPIXELS, 5, copy)
    };
    let (width, height) = decoder.dimensions();
    let size = Size::new(width, height).within(max_megapixels)?;
    Ok(Header {
        size,
        decoded_size: size,
        orientation: Orientation::from_exif(find_chunk(content, b"EXIF")),
        memory_to_decode: per_pixel * size.pixels() + besides,
    })
}

pub fn decode(content: &[u8], size: Size) -> Result<Pixels, Error> {
    let mut decoder = WebPDecoder::new(Cursor::new(content)).map_err(undecodable)?;
    let checked = match find_chunk(content, b"ANMF") {
        Some(frame) if decoder.is_animated() => check_frame(frame),
        Some(_) => None,
        None => [b"VP8 ", b"VP8L", b"ALPH"]
            .into_iter()
            .try_for_each(|name| {
                find_chunk(content, name).map_or(Some(()), |data| check_stream(name, data, size))
            }),
    };
    checked.ok_or(Error::Undecodable)?;

    let mut bytes = vec![0; decoder.output_buffer_size().ok_or(Error::Undecodable)?];
    decoder.read_image(&mut bytes).map_err(undecodable)?;
    Ok(if decoder.has_alpha() {
        Pixels::from_four_channels(size, bytes, on_white)
    } else {
        Pixels { size, rgb: bytes }
    })
}

/// The decoder itself checks that an animation's frame fits the canvas.
fn check_frame(frame: &[u8]) -> Option<()> {
    let (header, rest) = frame.split_first_chunk::<16>()?;
    let side = |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], 0]) + 1;
    let size = Size::new(side(6), side(9))
        .within(MAX_ANIMATED_OR_ALPHA_MEGAPIXELS)
        .ok()?;
    let mut chunks = chunks(rest);
    let (name, data) = chunks.next()?;
    if name == b"ALPH" {
        // The decoder takes the next chunk for the colors, whatever its name.
        check_stream(b"VP8 ", chunks.next()?.1, size)?;
    }
    check_stream(name, data, size)
}

/// Refuses a stream that would take more memory than its container's header implies.
fn check_stream(name: &[u8; 4], data: &[u8], size: Size) -> Option<()> {
    let few_groups = |stream| (lossless::count_groups(stream, size)? <= MAX_GROUPS).then_some(());
    match name {
        b"VP8 " => {
            // The decoder compares the sizes only after it has decoded the stream.
            let &[.., w0, w1, h0, h1] = data.first_chunk::<10>()?;
            let side = |bytes| u16::from_le_bytes(bytes) & 0x3fff;
            (Size::new(side([w0, w1]), side([h0, h1])) == size).then_some(())
        }
        b"VP8L" => few_groups(data.get(5..)?),
        b"ALPH" if data.first()? & 3 == 0 => Some(()),
        b"ALPH" => few_groups(&data[1..]),
        _ => None,
    }
}

fn find_chunk<'a>(content: &'a [u8], name: &[u8; 4]) -> Option<&'a [u8]> {
    chunks(content.get(12..)?).find_map(|(found, data)| (found == name).then_some(data))
}

/// Each chunk's name, and as much of its data as there is.
fn chunks(mut rest: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    iter::from_fn(move || {
        let (name, after) = rest.split_first_chunk()?;
        let (length, after) = after.split_first_chunk()?;
        let length = u32::from_le_bytes(*length) as usize;
        rest = after.get(length + length % 2..).unwrap_or_default();
        Some((name, after.get(..length).unwrap_or(after)))
    })
}
