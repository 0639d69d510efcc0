//! Photos with the pixels and the bytes of a phone's.

use anyhow::Result;
use axum::body::Bytes;
use base64::{Engine, prelude::BASE64_STANDARD};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

/// The side of the picture on which the grain for a file size is found.
const SAMPLE_SIDE: usize = 128;
const START_OF_IMAGE: [u8; 2] = [0xFF, 0xD8];
const COMMENT: [u8; 2] = [0xFF, 0xFE];

/// One encoded picture, without the marker that starts a JPEG file.
pub struct Picture {
    rest: Bytes,
    rest_base64: String,
}

/// A file that shares all but its first bytes with the other photos of its picture.
pub struct Photo<'a> {
    head: Bytes,
    head_base64: String,
    picture: &'a Picture,
}

impl Picture {
    /// In the proportions 4 to 3, with as much grain as brings it to about `bytes`.
    pub fn new(pixels: usize, bytes: usize, quality: u8) -> Result<Self> {
        let encode = |width, height, grain| encode(width, height, grain, quality);
        let sample_bytes = |grain| encode(SAMPLE_SIDE, SAMPLE_SIDE, grain).map_or(0, |it| it.len());
        let wanted = bytes * SAMPLE_SIDE.pow(2) / pixels;
        // A file's tables do not grow with its pixels.
        let tables = encode(1, 1, 0)?.len();
        let grains = Vec::from_iter(0..128);
        let grain = grains.partition_point(|&grain| sample_bytes(grain) < wanted + tables);
        let height = (pixels * 3 / 4).isqrt().max(1);
        let file = encode(pixels / height, height, grain as u8)?;
        let rest = Bytes::from(file).slice(START_OF_IMAGE.len()..);
        let rest_base64 = BASE64_STANDARD.encode(&rest);
        Ok(Self { rest, rest_base64 })
    }

    pub fn bytes(&self) -> usize {
        self.rest.len()
    }

    /// A random comment makes it a file that the gateway does not have yet.
    pub fn photo(&self) -> Photo<'_> {
        // With 18 bytes of comment the head has 24, so its base64 needs no padding.
        let comment = format!("{:018x}", fastrand::u64(..));
        let length = (comment.len() as u16 + 2).to_be_bytes();
        let head = [&START_OF_IMAGE, &COMMENT, &length, comment.as_bytes()].concat();
        Photo {
            head_base64: BASE64_STANDARD.encode(&head),
            head: head.into(),
            picture: self,
        }
    }
}

impl Photo<'_> {
    pub fn parts(&self) -> [Bytes; 2] {
        [self.head.clone(), self.picture.rest.clone()]
    }

    pub fn base64_parts(&self) -> [&str; 2] {
        [&self.head_base64, &self.picture.rest_base64]
    }
}

/// Squares of random colours, which are still there after scaling, under grain, which is not.
fn encode(width: usize, height: usize, grain: u8, quality: u8) -> Result<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut pixels, mut colours) = (Vec::with_capacity(width * height * 3), Vec::new());
    for y in 0..height {
        if y.is_multiple_of(16) {
            let colour = |_| [(); 3].map(|()| random.u8(32..128));
            colours = Vec::from_iter((0..width.div_ceil(16)).map(colour));
        }
        for x in 0..width {
            let light = random.u8(..=grain);
            pixels.extend(colours[x / 16].map(|it| it.saturating_add(light)));
        }
    }
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, quality);
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.encode(
        &pixels,
        width.try_into()?,
        height.try_into()?,
        ColorType::Rgb,
    )?;
    Ok(file)
}
