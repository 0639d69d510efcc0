//! The EXIF orientation.

use crate::pixels::{Pixels, Size};

const ORIENTATION_TAG: u16 = 0x112;

/// From 1 to 8, as in EXIF.
#[derive(Clone, Copy, PartialEq)]
pub struct Orientation(u16);

impl Orientation {
    pub const UPRIGHT: Self = Self(1);

    /// Damaged EXIF data counts as none, as in browsers.
    pub fn from_exif(exif: Option<&[u8]>) -> Self {
        let value = exif
            .and_then(read_tag)
            .filter(|value| (1..=8).contains(value));
        value.map_or(Self::UPRIGHT, Self)
    }

    pub fn apply(self, stored: Pixels) -> Pixels {
        if self == Self::UPRIGHT {
            return stored;
        }
        let Size { width, height } = stored.size;
        let transposed = self.0 >= 5;
        let from_right = matches!(self.0, 2 | 3 | 7 | 8);
        let from_bottom = matches!(self.0, 3 | 4 | 6 | 7);
        let size = if transposed {
            Size::new(height, width)
        } else {
            stored.size
        };
        let pixels = stored.rgb.as_chunks::<3>().0;
        let mut rgb = Vec::with_capacity(stored.rgb.len());
        for row in 0..size.height {
            for column in 0..size.width {
                let (x, y) = if transposed {
                    (row, column)
                } else {
                    (column, row)
                };
                let x = if from_right { width - 1 - x } else { x };
                let y = if from_bottom { height - 1 - y } else { y };
                rgb.extend_from_slice(&pixels[(y * width + x) as usize]);
            }
        }
        Pixels { size, rgb }
    }
}

/// Looks only at the first directory, so the work is small whatever else the data holds.
fn read_tag(exif: &[u8]) -> Option<u16> {
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let big_endian = match tiff.first_chunk()? {
        b"II*\0" => false,
        b"MM\0*" => true,
        _ => return None,
    };
    let short = if big_endian {
        u16::from_be_bytes
    } else {
        u16::from_le_bytes
    };
    let long = if big_endian {
        u32::from_be_bytes
    } else {
        u32::from_le_bytes
    };
    let directory = long(*tiff.get(4..)?.first_chunk()?) as usize;
    let (count, entries) = tiff.get(directory..)?.split_first_chunk()?;
    let mut entries = entries
        .as_chunks::<12>()
        .0
        .iter()
        .take(short(*count).into());
    let entry = entries.find(|entry| short([entry[0], entry[1]]) == ORIENTATION_TAG)?;
    Some(short([entry[8], entry[9]]))
}
