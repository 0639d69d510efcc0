//! The formats that can be read. Each has its limits, and knows what its decoder allocates.

mod gif;
mod jpeg;
mod png;
mod webp;

use crate::error::Error;
use crate::header::Header;
use crate::pixels::Pixels;

#[derive(Clone, Copy)]
pub enum Format {
    Gif,
    Jpeg,
    Png,
    WebP,
}

impl Format {
    pub fn of(content: &[u8]) -> Result<Self, Error> {
        match content {
            [b'G', b'I', b'F', ..] => Ok(Self::Gif),
            [0xff, 0xd8, ..] => Ok(Self::Jpeg),
            [0x89, b'P', b'N', b'G', ..] => Ok(Self::Png),
            [b'R', b'I', b'F', b'F', ..] => Ok(Self::WebP),
            _ => Err(Error::Undecodable),
        }
    }

    pub fn header(self, content: &[u8]) -> Result<Header, Error> {
        match self {
            Self::Gif => gif::header(content),
            Self::Jpeg => jpeg::header(content),
            Self::Png => png::header(content),
            Self::WebP => webp::header(content),
        }
    }

    pub fn decode(self, content: &[u8], header: &Header) -> Result<Pixels, Error> {
        match self {
            Self::Gif => gif::decode(content, header.size),
            Self::Jpeg => jpeg::decode(content, header.decoded_size),
            Self::Png => png::decode(content, header.size),
            Self::WebP => webp::decode(content, header.size),
        }
    }
}
