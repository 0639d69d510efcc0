use std::num::NonZeroU64;

use gif::{DecodeOptions, MemoryLimit};

use crate::error::{Error, undecodable};
use crate::header::Header;
use crate::orientation::Orientation;
use crate::pixels::{Pixels, Size};

const MAX_MEGAPIXELS: u64 = 40;
const MAX_METADATA_BYTES: NonZeroU64 = NonZeroU64::new(1 << 20).unwrap();

pub fn header(content: &[u8]) -> Result<Header, Error> {
    let mut decoder = open(content)?;
    // Any bytes after the signature read as a size, so a file without a frame is damaged and not too large.
    decoder
        .next_frame_info()
        .map_err(undecodable)?
        .ok_or(Error::Undecodable)?;
    let size = Size::new(decoder.width(), decoder.height()).within(MAX_MEGAPIXELS)?;
    Ok(Header {
        size,
        decoded_size: size,
        orientation: Orientation::UPRIGHT,
        memory_to_decode: 4 * size.pixels(),
    })
}

pub fn decode(content: &[u8], size: Size) -> Result<Pixels, Error> {
    let mut decoder = open(content)?;
    let frame = decoder.next_frame_info().map_err(undecodable)?;
    let frame = frame.ok_or(Error::Undecodable)?.clone();
    let mut indices = vec![0; decoder.buffer_size()];
    decoder
        .read_into_buffer(&mut indices)
        .map_err(undecodable)?;
    let palette = decoder.palette().map_err(undecodable)?.as_chunks::<3>().0;

    let mut rgb = vec![255; size.pixels() as usize * 3];
    let rows = rgb
        .as_chunks_mut()
        .0
        .chunks_mut(size.width as usize)
        .skip(frame.top.into());
    for (row, indices) in rows.zip(indices.chunks(frame.width.max(1).into())) {
        for (pixel, &index) in row[frame.left.into()..].iter_mut().zip(indices) {
            if frame.transparent != Some(index) {
                *pixel = palette.get(usize::from(index)).copied().unwrap_or_default();
            }
        }
    }
    Ok(Pixels { size, rgb })
}

fn open(content: &[u8]) -> Result<gif::Decoder<&[u8]>, Error> {
    let mut options = DecodeOptions::new();
    // Otherwise a frame could be larger than the size that was checked.
    options.check_frame_consistency(true);
    options.set_memory_limit(MemoryLimit::Bytes(MAX_METADATA_BYTES));
    options.read_info(content).map_err(undecodable)
}
