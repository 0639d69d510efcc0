//! Encodes the result within a number of bytes.

use std::io::{self, Write};

use jpeg_encoder::ChromaSubsamplingMethod;

use crate::error::{Error, undecodable};
use crate::pixels::{Pixels, Size};

const MAX_PNG_BYTES: usize = 1 << 20;
const MAX_JPEG_BYTES: usize = 3 << 19;

/// Tried in order. Only noise needs the last two.
const JPEG_QUALITIES: [u8; 4] = [85, 65, 30, 8];

pub struct Scaled {
    pub mime_type: &'static str,
    pub bytes: Vec<u8>,
}

/// Fails if the result is too large.
pub fn png(image: &Pixels) -> Result<Scaled, Error> {
    let bytes = write_at_most(MAX_PNG_BYTES, |output| {
        let mut encoder = png::Encoder::new(output, image.size.width, image.size.height);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        let mut rows = writer.stream_writer_with_size(1 << 16)?;
        rows.write_all(&image.rgb)?;
        rows.finish()?;
        writer.finish()
    })?;
    Ok(Scaled {
        mime_type: "image/png",
        bytes,
    })
}

pub fn jpeg(image: &Pixels) -> Result<Scaled, Error> {
    let Size { width, height } = image.size;
    let encode = |quality| {
        write_at_most(MAX_JPEG_BYTES, |output| {
            let mut encoder = jpeg_encoder::Encoder::new(output, quality);
            encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
            encoder.encode(
                &image.rgb,
                width as u16,
                height as u16,
                jpeg_encoder::ColorType::Rgb,
            )
        })
    };
    let bytes = JPEG_QUALITIES
        .into_iter()
        .find_map(|quality| encode(quality).ok());
    Ok(Scaled {
        mime_type: "image/jpeg",
        bytes: bytes.ok_or(Error::Undecodable)?,
    })
}

/// Stops an encoder as soon as it has written too much.
fn write_at_most<E>(
    limit: usize,
    write: impl FnOnce(&mut io::Cursor<&mut [u8]>) -> Result<(), E>,
) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; limit];
    let mut output = io::Cursor::new(bytes.as_mut_slice());
    write(&mut output).map_err(undecodable)?;
    let length = output.position() as usize;
    bytes.truncate(length);
    bytes.shrink_to_fit();
    Ok(bytes)
}
