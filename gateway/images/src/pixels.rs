//! Decoded images, and resizing them.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use crate::error::{Error, undecodable};

/// The most pixels on a side of what is sent to models.
pub const MAX_SIDE: u32 = 2000;

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub fn new(width: impl Into<u32>, height: impl Into<u32>) -> Self {
        Self {
            width: width.into(),
            height: height.into(),
        }
    }

    pub fn pixels(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }

    pub fn longer_side(self) -> u32 {
        self.width.max(self.height)
    }

    pub fn with_longer_side(self, side: u32) -> Self {
        let factor = f64::from(side) / f64::from(self.longer_side());
        let scaled = |length: u32| ((f64::from(length) * factor).round() as u32).max(1);
        Self::new(scaled(self.width), scaled(self.height))
    }

    /// The number of square blocks that cover each side.
    pub fn in_blocks(self, side: u32) -> Self {
        Self::new(self.width.div_ceil(side), self.height.div_ceil(side))
    }

    pub fn within(self, megapixels: u64) -> Result<Self, Error> {
        let Self { width, height } = self;
        let limit = megapixels * 1_000_000;
        if self.pixels() > limit {
            return Err(Error::TooManyPixels {
                width,
                height,
                limit,
            });
        }
        // Only PNG allows longer sides, for which rows and filter weights would take gigabytes.
        if self.pixels() == 0 || self.longer_side() > u16::MAX.into() {
            return Err(Error::Undecodable);
        }
        Ok(self)
    }
}

/// An opaque image, as rows of red, green and blue bytes.
pub struct Pixels {
    pub size: Size,
    pub rgb: Vec<u8>,
}

impl Pixels {
    /// Converts in place, so that a large image is not held twice.
    pub fn from_four_channels(
        size: Size,
        mut bytes: Vec<u8>,
        to_rgb: impl Fn([u8; 4]) -> [u8; 3],
    ) -> Self {
        let count = bytes.len() / 4;
        for index in 0..count {
            let rgb = to_rgb(bytes.as_chunks().0[index]);
            bytes.as_chunks_mut().0[index] = rgb;
        }
        bytes.truncate(count * 3);
        bytes.shrink_to_fit();
        Self { size, rgb: bytes }
    }

    pub fn resize(self, size: Size) -> Result<Self, Error> {
        if size == self.size {
            return Ok(self);
        }
        let mut rgb = vec![0; size.pixels() as usize * 3];
        let from = TypedImageRef::<U8x3>::from_buffer(self.size.width, self.size.height, &self.rgb)
            .map_err(undecodable)?;
        let mut to =
            TypedImage::from_buffer(size.width, size.height, &mut rgb).map_err(undecodable)?;
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Lanczos3));
        Resizer::new()
            .resize_typed(&from, &mut to, &options)
            .map_err(undecodable)?;
        Ok(Self { size, rgb })
    }
}

/// Both images, the one between the vertical and the horizontal pass, and the filter's weights.
pub fn memory_to_resize(from: Size, to: Size) -> u64 {
    let between = Size::new(from.width, to.height);
    let weights = 100 * u64::from(from.width + from.height);
    3 * (from.pixels() + between.pixels() + to.pixels()) + weights
}

pub fn on_white([red, green, blue, alpha]: [u8; 4]) -> [u8; 3] {
    [red, green, blue].map(|value| 255 - multiply(255 - value, alpha))
}

/// Multiplies two fractions of 255.
pub fn multiply(a: u8, b: u8) -> u8 {
    ((u32::from(a) * u32::from(b) + 127) / 255) as u8
}
