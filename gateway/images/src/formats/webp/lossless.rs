//! Reads the start of a lossless WebP stream (RFC 9649, section 3), and keeps no pixels.

use crate::pixels::Size;

const LENGTH_ORDER: [usize; 19] = [
    17, 18, 0, 1, 2, 3, 4, 5, 16, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
];

/// The number of groups of prefix codes. `stream` starts at the transforms.
pub fn count_groups(stream: &[u8], mut size: Size) -> Option<u64> {
    let bits = &mut Bits {
        stream,
        position: 0,
    };
    let mut seen = [false; 4];
    while bits.flag()? {
        let transform = bits.read(2)?;
        if std::mem::replace(&mut seen[transform], true) {
            return None;
        }
        match transform {
            0 | 1 => _ = read_block_image(bits, size)?,
            2 => {}
            _ => {
                let colors = bits.read(8)? + 1;
                read_image(bits, colors as u64)?;
                size.width = size.width.div_ceil(match colors {
                    ..=2 => 8,
                    3..=4 => 4,
                    5..=16 => 2,
                    _ => 1,
                });
            }
        }
    }
    read_cache_size(bits)?;
    Some(if bits.flag()? {
        read_block_image(bits, size)? + 1
    } else {
        1
    })
}

fn read_block_image(bits: &mut Bits, size: Size) -> Option<u64> {
    let side = 4 << bits.read(3)?;
    read_image(bits, size.in_blocks(side).pixels())
}

/// Returns the largest value of red and green together, which is how a pixel names a group.
/// Copied and cached pixels repeat earlier ones, so only literal ones count.
fn read_image(bits: &mut Bits, pixels: u64) -> Option<u64> {
    let cache = read_cache_size(bits)?;
    let [green, red, blue, alpha, distance] =
        [280 + cache, 256, 256, 256, 40].map(|alphabet| Code::read(bits, alphabet));
    let (green, red, blue, alpha, distance) = (green?, red?, blue?, alpha?, distance?);
    let (mut done, mut largest) = (0, 0);
    while done < pixels {
        done += match green.symbol(bits)? {
            literal @ ..256 => {
                largest = largest.max(red.symbol(bits)? << 8 | literal);
                blue.symbol(bits)?;
                alpha.symbol(bits)?;
                1
            }
            prefix @ 256..280 => {
                let length = read_number(bits, prefix - 256)?;
                let prefix = distance.symbol(bits)?;
                read_number(bits, prefix)?;
                length as u64
            }
            _ => 1,
        };
    }
    Some(largest as u64)
}

fn read_cache_size(bits: &mut Bits) -> Option<usize> {
    Some(if bits.flag()? { 1 << bits.read(4)? } else { 0 })
}

fn read_number(bits: &mut Bits, prefix: usize) -> Option<usize> {
    if prefix < 4 {
        return Some(prefix + 1);
    }
    let extra = (prefix - 2) / 2;
    Some(((2 + prefix % 2) << extra) + bits.read(extra)? + 1)
}

/// A canonical prefix code: the symbols of each length, from 1 bit up.
#[derive(Default)]
struct Code {
    by_length: [Vec<usize>; 15],
    /// The only symbol of a code takes no bits.
    only: Option<usize>,
}

impl Code {
    fn read(bits: &mut Bits, alphabet: usize) -> Option<Self> {
        if bits.flag()? {
            let mut code = Self::default();
            let two = bits.flag()?;
            let width = if bits.flag()? { 8 } else { 1 };
            let first = bits.read(width)?;
            if two {
                code.by_length[0] = vec![first, bits.read(8)?];
            } else {
                code.only = Some(first);
            }
            let mut symbols = code.by_length[0].iter().chain(&code.only);
            return symbols.all(|&symbol| symbol < alphabet).then_some(code);
        }

        let mut lengths = [0; 19];
        for &symbol in &LENGTH_ORDER[..4 + bits.read(4)?] {
            lengths[symbol] = bits.read(3)?;
        }
        let length_code = Self::from_lengths(&lengths);
        let mut count = alphabet;
        if bits.flag()? {
            let width = 2 + 2 * bits.read(3)?;
            count = 2 + bits.read(width)?;
        }
        let (mut lengths, mut previous) = (Vec::new(), 8);
        while count > 0 && lengths.len() < alphabet {
            count -= 1;
            let (length, times) = match length_code.symbol(bits)? {
                16 => (previous, 3 + bits.read(2)?),
                17 => (0, 3 + bits.read(3)?),
                18 => (0, 11 + bits.read(7)?),
                length => (length, 1),
            };
            lengths.resize(lengths.len() + times, length);
            if length != 0 {
                previous = length;
            }
        }
        (lengths.len() <= alphabet).then(|| Self::from_lengths(&lengths))
    }

    fn from_lengths(lengths: &[usize]) -> Self {
        let mut code = Self::default();
        for (symbol, &length) in lengths
            .iter()
            .enumerate()
            .filter(|&(_, &length)| length != 0)
        {
            code.by_length[length - 1].push(symbol);
        }
        if let [only] = code.by_length.concat()[..] {
            code.only = Some(only);
        }
        code
    }

    fn symbol(&self, bits: &mut Bits) -> Option<usize> {
        if self.only.is_some() {
            return self.only;
        }
        let mut index = 0;
        for symbols in &self.by_length {
            index = 2 * index + bits.read(1)?;
            match symbols.get(index) {
                Some(&symbol) => return Some(symbol),
                None => index -= symbols.len(),
            }
        }
        None
    }
}

struct Bits<'a> {
    stream: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    fn flag(&mut self) -> Option<bool> {
        let bit = self.stream.get(self.position / 8)? >> (self.position % 8) & 1;
        self.position += 1;
        Some(bit == 1)
    }

    fn read(&mut self, count: usize) -> Option<usize> {
        (0..count).try_fold(0, |value, place| {
            Some(value | usize::from(self.flag()?) << place)
        })
    }
}
