//! Makes image files, and reads results.

use std::io::Cursor;

use claw_images::Scaled;

pub const RED: [u8; 3] = [255, 0, 0];
pub const GREEN: [u8; 3] = [0, 255, 0];
pub const BLUE: [u8; 3] = [0, 0, 255];
pub const BLACK: [u8; 3] = [0, 0, 0];
pub const WHITE: [u8; 3] = [255, 255, 255];
/// Top left, top right, bottom left and bottom right.
pub const CORNERS: [[u8; 3]; 4] = [RED, GREEN, BLUE, BLACK];

pub struct Image {
    pub width: u32,
    pub height: u32,
    pub samples: Vec<u8>,
}

impl Image {
    pub fn quarters<const N: usize>(width: u32, height: u32, colors: [[u8; N]; 4]) -> Self {
        let halves = |a: &[u8], b: &[u8], count: u32| {
            [
                a.repeat(count.div_ceil(2) as usize),
                b.repeat(count as usize / 2),
            ]
            .concat()
        };
        let (top, bottom) = (
            halves(&colors[0], &colors[1], width),
            halves(&colors[2], &colors[3], width),
        );
        Self {
            width,
            height,
            samples: halves(&top, &bottom, height),
        }
    }

    pub fn noise(width: u32, height: u32) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let samples = (0..width * height * 3)
            .map(|_| 255 * u8::from(random.bool()))
            .collect();
        Self {
            width,
            height,
            samples,
        }
    }

    pub fn read(scaled: &Scaled) -> Self {
        if scaled.mime_type == "image/jpeg" {
            let mut decoder = jpeg_decoder::Decoder::new(&scaled.bytes[..]);
            let samples = decoder.decode().unwrap();
            let info = decoder.info().unwrap();
            assert_eq!(decoder.exif_data(), None);
            return Self {
                width: info.width.into(),
                height: info.height.into(),
                samples,
            };
        }
        assert_eq!(scaled.mime_type, "image/png");
        let mut reader = png::Decoder::new(Cursor::new(&scaled.bytes))
            .read_info()
            .unwrap();
        let mut samples = vec![0; reader.output_buffer_size().unwrap()];
        let info = reader.next_frame(&mut samples).unwrap();
        reader.finish().unwrap();
        assert_eq!(reader.info().exif_metadata, None);
        Self {
            width: info.width,
            height: info.height,
            samples,
        }
    }

    #[track_caller]
    pub fn assert_is(&self, size: (u32, u32), corners: [[u8; 3]; 4]) {
        assert_eq!((self.width, self.height), size);
        let (width, all) = (self.width as usize, self.samples.as_chunks::<3>().0);
        let found = [0, width - 1, all.len() - width, all.len() - 1].map(|index| all[index]);
        let mut pairs = found.as_flattened().iter().zip(corners.as_flattened());
        assert!(
            pairs.all(|(a, b)| a.abs_diff(*b) < 12),
            "{found:?} is not {corners:?}"
        );
    }

    pub fn jpeg(&self) -> Vec<u8> {
        self.jpeg_with(jpeg_encoder::ColorType::Rgb, |_| {})
    }

    pub fn jpeg_with(
        &self,
        color: jpeg_encoder::ColorType,
        set: impl FnOnce(&mut jpeg_encoder::Encoder<&mut Vec<u8>>),
    ) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = jpeg_encoder::Encoder::new(&mut file, 85);
        set(&mut encoder);
        encoder
            .encode(&self.samples, self.width as u16, self.height as u16, color)
            .unwrap();
        file
    }

    pub fn png(&self) -> Vec<u8> {
        self.png_with(|_| {})
    }

    pub fn png_with(&self, set: impl FnOnce(&mut png::Info)) -> Vec<u8> {
        let mut info = png::Info::with_size(self.width, self.height);
        info.color_type = png::ColorType::Rgb;
        set(&mut info);
        let mut file = Vec::new();
        let mut encoder = png::Encoder::with_info(&mut file, info).unwrap();
        encoder.set_compression(png::Compression::Fastest);
        encoder
            .write_header()
            .unwrap()
            .write_image_data(&self.samples)
            .unwrap();
        file
    }

    pub fn webp(&self, color: image_webp::ColorType, exif: &[u8]) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = image_webp::WebPEncoder::new(&mut file);
        encoder.set_exif_metadata(exif.to_vec());
        encoder
            .encode(&self.samples, self.width, self.height, color)
            .unwrap();
        file
    }
}

/// An animation whose first frame has `CORNERS`, and whose second is black.
pub fn gif(width: u16, height: u16, transparent: Option<u8>) -> Vec<u8> {
    let mut encoder = gif::Encoder::new(Vec::new(), width, height, CORNERS.as_flattened()).unwrap();
    for indices in [[[0], [1], [2], [3]], [[3]; 4]] {
        let image = Image::quarters(width.into(), height.into(), indices);
        let frame = gif::Frame::from_indexed_pixels(width, height, image.samples, transparent);
        encoder.write_frame(&frame).unwrap();
    }
    encoder.into_inner().unwrap()
}

pub fn exif(orientation: u8, big_endian: bool) -> Vec<u8> {
    let (before, after): (&[u8], &[u8]) = if big_endian {
        (b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0", &[0; 6])
    } else {
        (b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0", &[0; 7])
    };
    [before, &[orientation], after].concat()
}

pub fn jpeg_segment(marker: u8, data: &[u8]) -> Vec<u8> {
    [
        &[0xff, marker],
        &(data.len() as u16 + 2).to_be_bytes(),
        data,
    ]
    .concat()
}

/// The start of a color JPEG. `sampling` is 0x22 for 4:2:0, and 0x11 for 4:4:4.
pub fn jpeg_header(marker: u8, width: u16, height: u16, sampling: u8) -> Vec<u8> {
    let components = [3, 1, sampling, 0, 2, 0x11, 0, 3, 0x11, 0];
    let frame = [
        &[8][..],
        &height.to_be_bytes(),
        &width.to_be_bytes(),
        &components,
    ]
    .concat();
    [vec![0xff, 0xd8], jpeg_segment(marker, &frame)].concat()
}

/// A PNG whose pixels are missing.
pub fn png_header(width: u32, height: u32) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgba);
    encoder
        .write_header()
        .unwrap()
        .write_chunk(png::chunk::IDAT, &[0x78, 1])
        .unwrap();
    file
}

pub fn riff_chunk(name: &[u8], data: &[u8]) -> Vec<u8> {
    [
        name,
        &(data.len() as u32).to_le_bytes(),
        data,
        &[0][..data.len() % 2],
    ]
    .concat()
}

pub fn webp_of(chunks: &[Vec<u8>]) -> Vec<u8> {
    riff_chunk(b"RIFF", &[b"WEBP".to_vec(), chunks.concat()].concat())
}

pub fn webp_canvas(flags: u8, width: u32, height: u32) -> Vec<u8> {
    let (width, height) = ((width - 1).to_le_bytes(), (height - 1).to_le_bytes());
    riff_chunk(
        b"VP8X",
        &[&[flags, 0, 0, 0], &width[..3], &height[..3]].concat(),
    )
}

/// A lossy stream of zeros, which decodes to a grey image.
pub fn webp_lossy(width: u16, height: u16) -> Vec<u8> {
    let tag = (100_000u32 << 5 | 0x10).to_le_bytes();
    let parts = [
        &tag[..3],
        &[0x9d, 1, 0x2a],
        &width.to_le_bytes(),
        &height.to_le_bytes(),
        &vec![0; 200_000],
    ];
    riff_chunk(b"VP8 ", &parts.concat())
}

/// A lossless, black image of 4 by 4 pixels with that many groups of prefix codes.
pub fn webp_with_groups(groups: u32) -> Vec<u8> {
    let only = |symbol| [(0b101, 3), (symbol, 8)];
    let mut fields = vec![(0x2f, 8), (3, 14), (3, 14), (0, 4), (0b100, 3), (0, 4)];
    fields.extend(
        [(groups - 1) % 256, (groups - 1) / 256, 0, 0, 0]
            .into_iter()
            .flat_map(only),
    );
    fields.extend((0..5 * groups).flat_map(|_| only(0)));
    let bits: Vec<_> = fields
        .into_iter()
        .flat_map(|(value, count)| (0..count).map(move |place| (value >> place & 1) as u8))
        .collect();
    let bytes: Vec<_> = bits
        .chunks(8)
        .map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit))
        .collect();
    webp_of(&[riff_chunk(b"VP8L", &bytes)])
}
