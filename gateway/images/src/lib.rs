//! Turns an uploaded JPEG, PNG, GIF or WebP image into what is sent to models.
//!
//! The header of an image tells how much memory scaling it takes, so a caller can reserve that
//! first. The limits on pixels keep it to about 160 MiB.

mod encode;
mod error;
mod formats;
mod header;
mod orientation;
mod pixels;

use std::panic::{UnwindSafe, catch_unwind};

pub use encode::Scaled;
pub use error::Error;
use formats::Format;
use header::Header;
use orientation::Orientation;
pub use pixels::MAX_SIDE;

/// The most bytes of an image that goes to models as it is.
const MAX_UNSCALED_BYTES: usize = 1 << 20;

/// Covers what does not grow with the pixels: tables, metadata and the encoded result.
const FIXED_MEMORY: u64 = 6 << 20;

/// Reads only headers. `None` means that the image can go to models as it is. Otherwise [`scale`]
/// is needed, and has at most about that many bytes allocated at once, besides `content`.
pub fn memory_to_scale(content: &[u8]) -> Result<Option<usize>, Error> {
    without_panic(|| {
        let header = Format::of(content)?.header(content)?;
        if header.size.longer_side() <= MAX_SIDE
            && content.len() <= MAX_UNSCALED_BYTES
            && header.orientation == Orientation::UPRIGHT
        {
            return Ok(None);
        }
        Ok(Some(peak_memory(&header).try_into().unwrap_or(usize::MAX)))
    })
}

/// Returns the first frame upright, opaque, without metadata, and with no side over [`MAX_SIDE`].
pub fn scale(content: &[u8]) -> Result<Scaled, Error> {
    without_panic(|| {
        let format = Format::of(content)?;
        let header = format.header(content)?;
        let decoded = format.decode(content, &header)?;
        let upright = header.orientation.apply(decoded.resize(header.target())?);
        match format {
            Format::Jpeg => encode::jpeg(&upright),
            _ => encode::png(&upright).or_else(|_| encode::jpeg(&upright)),
        }
    })
}

/// Each step frees its input. Turning the result takes no more than resizing.
fn peak_memory(header: &Header) -> u64 {
    let resizing = pixels::memory_to_resize(header.decoded_size, header.target());
    header.memory_to_decode.max(resizing) + FIXED_MEMORY
}

fn without_panic<T>(work: impl FnOnce() -> Result<T, Error> + UnwindSafe) -> Result<T, Error> {
    catch_unwind(work).unwrap_or(Err(Error::Undecodable))
}
