use std::io::Cursor;

use png::{ColorType, Decoder, Limits, Reader, Transformations};

use crate::error::{Error, undecodable};
use crate::header::Header;
use crate::orientation::Orientation;
use crate::pixels::{Pixels, Size, on_white};

const MAX_MEGAPIXELS: u64 = 40;

/// For one row and the chunks that the decoder keeps.
const LIMITS: Limits = Limits { bytes: 2 << 20 };

/// Interlaced images are decoded whole, into at most 4 bytes a pixel. Others go row by row.
pub fn header(content: &[u8]) -> Result<Header, Error> {
    let reader = open(content)?;
    let info = reader.info();
    let size = Size::new(info.width, info.height);
    let per_pixel = if info.interlaced { 4 } else { 3 };
    let rows = 16 * info.raw_row_length() as u64;
    Ok(Header {
        size,
        decoded_size: size,
        orientation: Orientation::from_exif(info.exif_metadata.as_deref()),
        memory_to_decode: per_pixel * size.pixels() + rows,
    })
}

pub fn decode(content: &[u8], size: Size) -> Result<Pixels, Error> {
    let mut reader = open(content)?;
    let (color, _) = reader.output_color_type();
    let count = size.pixels() as usize;
    if reader.info().interlaced {
        let mut bytes = vec![0; count * 4];
        reader.next_frame(&mut bytes).map_err(undecodable)?;
        // From the end, so that no pixel is overwritten before it is read.
        for index in (0..count).rev() {
            let rgba = to_rgba(color, &bytes[index * color.samples()..]);
            bytes.as_chunks_mut().0[index] = rgba;
        }
        return Ok(Pixels::from_four_channels(size, bytes, on_white));
    }
    let mut rgb = vec![0; count * 3];
    for row in rgb.as_chunks_mut().0.chunks_mut(size.width as usize) {
        let stored = reader
            .next_row()
            .map_err(undecodable)?
            .ok_or(Error::Undecodable)?;
        for (pixel, samples) in row
            .iter_mut()
            .zip(stored.data().chunks_exact(color.samples()))
        {
            *pixel = on_white(to_rgba(color, samples));
        }
    }
    Ok(Pixels { size, rgb })
}

fn open(content: &[u8]) -> Result<Reader<Cursor<&[u8]>>, Error> {
    let mut decoder = Decoder::new_with_limits(Cursor::new(content), LIMITS);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder.set_transformations(Transformations::normalize_to_color8());
    let info = decoder.read_header_info().map_err(undecodable)?;
    Size::new(info.width, info.height).within(MAX_MEGAPIXELS)?;
    decoder.read_info().map_err(undecodable)
}

fn to_rgba(color: ColorType, samples: &[u8]) -> [u8; 4] {
    match color {
        ColorType::Grayscale => [samples[0], samples[0], samples[0], 255],
        ColorType::GrayscaleAlpha => [samples[0], samples[0], samples[0], samples[1]],
        ColorType::Rgb | ColorType::Indexed => [samples[0], samples[1], samples[2], 255],
        ColorType::Rgba => [samples[0], samples[1], samples[2], samples[3]],
    }
}
