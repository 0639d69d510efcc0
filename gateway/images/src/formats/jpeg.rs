//! The decoder does not tell how components are sampled, and limits neither scans nor metadata,
//! so the segments are also read here.

use std::iter;
use std::sync::Once;

use jpeg_decoder::Decoder;

use crate::error::{Error, undecodable};
use crate::header::Header;
use crate::orientation::Orientation;
use crate::pixels::{MAX_SIDE, Pixels, Size, multiply};

const MAX_SEQUENTIAL_MEGAPIXELS: u64 = 250;
/// In millions. A pixel has from 1 sample (grey) to 4 (CMYK), and most photos have 1.5.
const MAX_PROGRESSIVE_SAMPLES: u64 = 75;
const MAX_LOSSLESS_SAMPLES: u64 = 15;

/// An image that would take more is decoded at a smaller scale, though that is under `MAX_SIDE`.
const MAX_MEMORY: u64 = 160 << 20;

/// A scan of a few bytes can cost a pass over the whole image. Encoders write about 10.
const MAX_PROGRESSIVE_SCANS: usize = 64;
const MAX_SEGMENTS: usize = 4096;
const MAX_COLOR_PROFILE_BYTES: usize = 4 << 20;

const PROGRESSIVE_FRAME: u8 = 0xc2;
const LOSSLESS_FRAME: u8 = 0xc3;
const END: u8 = 0xd9;
const SCAN: u8 = 0xda;
const APP1: u8 = 0xe1;
const APP2: u8 = 0xe2;

pub fn header(content: &[u8]) -> Result<Header, Error> {
    let frame = Frame::read(content).ok_or(Error::Undecodable)?;
    let size = frame.size.within(frame.max_megapixels())?;
    let divisor = frame.divisor();
    let exif = segments(content)
        .take_while(|&(marker, _)| marker != SCAN)
        .find_map(|(marker, data)| data.strip_prefix(b"Exif\0\0").filter(|_| marker == APP1));
    Ok(Header {
        size,
        decoded_size: size.in_blocks(divisor),
        orientation: Orientation::from_exif(exif),
        memory_to_decode: frame.memory(divisor),
    })
}

pub fn decode(content: &[u8], size: Size) -> Result<Pixels, Error> {
    let frame = Frame::read(content).ok_or(Error::Undecodable)?;
    check_segments(content, &frame).ok_or(Error::Undecodable)?;

    // Without its `rayon` feature, the decoder starts threads and queues coefficients for them with
    // no bound. With it, the calling thread does all but the conversion of colors.
    static ONE_THREAD: Once = Once::new();
    ONE_THREAD.call_once(|| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
        // This fails if there is a pool already, which works as well.
        let _ = pool.thread_name(|_| "jpeg-colors".into()).build_global();
    });

    let mut decoder = Decoder::new(content);
    if size != frame.size {
        // The decoder picks the smallest scale at which either side is reached.
        let (width, height) = if frame.size.width >= frame.size.height {
            (size.width as u16, u16::MAX)
        } else {
            (u16::MAX, size.height as u16)
        };
        decoder.scale(width, height).map_err(undecodable)?;
    }
    let mut samples = decoder.decode().map_err(undecodable)?;
    drop(decoder);

    if frame.precision != 8 {
        let max = (1u32 << frame.precision) - 1;
        let to_byte = |&sample| (u32::from(u16::from_ne_bytes(sample)) * 255 / max) as u8;
        samples = samples.as_chunks().0.iter().map(to_byte).collect();
    }
    if samples.len() != size.pixels() as usize * frame.components.len() {
        return Err(Error::Undecodable);
    }
    Ok(match frame.components.len() {
        1 => {
            let pixels: Vec<_> = samples.iter().map(|&grey| [grey; 3]).collect();
            Pixels {
                size,
                rgb: pixels.into_flattened(),
            }
        }
        3 => Pixels { size, rgb: samples },
        _ => Pixels::from_four_channels(size, samples, |[cyan, magenta, yellow, black]| {
            [cyan, magenta, yellow].map(|ink| multiply(255 - ink, 255 - black))
        }),
    })
}

struct Frame<'a> {
    marker: u8,
    precision: u8,
    size: Size,
    /// The id, the horizontal and vertical sampling factors in one byte, and a table's number.
    components: &'a [[u8; 3]],
}

impl<'a> Frame<'a> {
    fn read(content: &'a [u8]) -> Option<Self> {
        let (marker, data) = segments(content)
            .find(|&(marker, _)| matches!(marker, 0xc0..=LOSSLESS_FRAME | SCAN))?;
        let (&[precision, h1, h0, w1, w0, _], components) = data.split_first_chunk()?;
        let frame = Self {
            marker,
            precision,
            size: Size::new(u16::from_be_bytes([w1, w0]), u16::from_be_bytes([h1, h0])),
            components: components.as_chunks().0,
        };
        let valid = marker != SCAN
            && matches!(frame.components.len(), 1 | 3 | 4)
            && frame
                .factors()
                .all(|factors| matches!(factors, (1..=4, 1..=4)));
        valid.then_some(frame)
    }

    fn factors(&self) -> impl Iterator<Item = (u32, u32)> {
        self.components
            .iter()
            .map(|&[_, both, _]| (u32::from(both >> 4), u32::from(both & 15)))
    }

    /// The pixels that one coded unit covers, and the samples in it.
    fn unit(&self) -> (Size, u64) {
        let (across, down) = self
            .factors()
            .fold((1, 1), |max, (h, v)| (h.max(max.0), v.max(max.1)));
        let blocks: u32 = self.factors().map(|(h, v)| h * v).sum();
        (Size::new(8 * across, 8 * down), 64 * u64::from(blocks))
    }

    fn max_megapixels(&self) -> u64 {
        let (unit, samples) = self.unit();
        match self.marker {
            PROGRESSIVE_FRAME => MAX_PROGRESSIVE_SAMPLES * unit.pixels() / samples,
            LOSSLESS_FRAME => MAX_LOSSLESS_SAMPLES / self.components.len() as u64,
            _ => MAX_SEQUENTIAL_MEGAPIXELS,
        }
    }

    /// By how much the decoder is to divide each side.
    fn divisor(&self) -> u32 {
        if self.marker == LOSSLESS_FRAME {
            return 1;
        }
        let suits = |&divisor: &u32| {
            self.size.in_blocks(2 * divisor).longer_side() < MAX_SIDE
                && self.memory(divisor) <= MAX_MEMORY
        };
        [1, 2, 4].into_iter().find(suits).unwrap_or(8)
    }

    fn memory(&self, divisor: u32) -> u64 {
        let channels = self.components.len() as u64;
        if self.marker == LOSSLESS_FRAME {
            return 10 * channels * self.size.pixels();
        }
        let (unit, samples) = self.unit();
        let row = samples * u64::from(self.size.width.div_ceil(unit.width));
        let all = row * u64::from(self.size.height.div_ceil(unit.height));
        let coefficients = 2 * if self.marker == PROGRESSIVE_FRAME {
            all + row
        } else {
            2 * row
        };
        let planes = all / u64::from(divisor * divisor);
        coefficients + planes + channels.max(3) * self.size.in_blocks(divisor).pixels()
    }
}

/// Refuses what would cost the decoder more time or memory than the frame's header implies.
fn check_segments(content: &[u8], frame: &Frame) -> Option<()> {
    let progressive = frame.marker == PROGRESSIVE_FRAME;
    let mut scans_left = if progressive {
        MAX_PROGRESSIVE_SCANS
    } else {
        frame.components.len()
    };
    let mut profile_bytes_left = MAX_COLOR_PROFILE_BYTES;
    // For each component id, a bit for each coefficient whose last scan has been seen.
    let mut finished = [0u64; 256];
    for (marker, data) in segments(content) {
        match marker {
            APP2 if data.starts_with(b"ICC_PROFILE\0") => {
                profile_bytes_left = profile_bytes_left.checked_sub(data.len())?;
            }
            SCAN => {
                scans_left = scans_left.checked_sub(1)?;
                let (components, &[first, last, bits]) = data.get(1..)?.split_last_chunk()?;
                if bits & 15 == 0 {
                    let band = (first..=last.min(63)).fold(0, |band, index| band | 1 << index);
                    for &[id, _] in components.as_chunks().0 {
                        finished[usize::from(id)] |= band;
                    }
                }
            }
            END => {
                // The decoder would copy all coefficients of an unfinished component.
                let is_finished = |&[id, ..]: &[u8; 3]| finished[usize::from(id)] == u64::MAX;
                return (!progressive || frame.components.iter().all(is_finished)).then_some(());
            }
            _ => {}
        }
    }
    None
}

/// Each marker with its data. Skips the coded data of scans.
fn segments(mut rest: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let next = move || {
        let is_marker = |pair: &[u8]| pair[0] == 0xff && !matches!(pair[1], 0 | 0xd0..=0xd8 | 0xff);
        let start = rest.windows(2).position(is_marker)?;
        let marker = rest[start + 1];
        rest = &rest[start + 2..];
        if marker == END {
            rest = &[];
            return Some((END, rest));
        }
        let length = u16::from_be_bytes(*rest.first_chunk()?);
        Some((marker, rest.split_off(..length.into())?.get(2..)?))
    };
    iter::from_fn(next).take(MAX_SEGMENTS)
}
