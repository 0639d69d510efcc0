//! A seeded fuzzer that mutates sample inputs. It is not guided by coverage.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use fastrand::Rng;

const QUICK_EXECUTIONS: u64 = 3000;
const QUICK_SCALED_EXECUTIONS: u64 = 150;
const MAX_INPUT_BYTES: usize = 8192;
const SCALED_BYTES: usize = 16 * 1024;
/// The memory that `work` may use regardless of its input's size.
const FIXED_BYTES: u64 = 1 << 20;

/// Fragments that tend to break JSON parsers and Unicode handling.
#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "null", "true", "0", "-1", "1e999", "0.5", "18446744073709551615", "9223372036854775808", "\"\"", "[]", "{}",
    "[[[[[[[[", "\"", "\\", ",", ":", r"\u0000", r"\ud83d", r"\ude00", r"\n",
    "\0", "\r", "\n", "\r\n", "\t", " ", "\u{a0}", "\u{feff}", "\u{2028}", "é", "İ", "語", "😀",
];

/// Calls `check` on mutations of `samples`, and prints the input on which it panics.
///
/// It is quick and deterministic, unless `CLAW_FUZZ_SECONDS` is set.
pub fn run(name: &str, samples: &[&str], check: impl FnMut(&[u8], &mut Rng)) {
    run_times(name, samples, QUICK_EXECUTIONS, check);
}

/// Repeats parts of each input until it is long, and checks that `work` then holds at most
/// `bytes_per_byte` of memory. With `CLAW_FUZZ_SECONDS` it also checks how the time grows.
pub fn run_scaled(name: &str, samples: &[&str], bytes_per_byte: u64, work: impl Fn(&str)) {
    run_times(name, samples, QUICK_SCALED_EXECUTIONS, |input, random| {
        let pattern = Pattern::of(input, random);
        let text = pattern.stretched_to(SCALED_BYTES);
        let peak = allocation_counter::measure(|| work(&text)).bytes_max;
        let allowed = bytes_per_byte * text.len() as u64 + FIXED_BYTES;
        let length = text.len();
        assert!(peak <= allowed, "{peak} bytes for {length} of {pattern:?}");
        if long_run().is_none() {
            return;
        }
        let time = |text: &str| {
            let began = ThreadTime::now();
            work(text);
            began.elapsed()
        };
        let longer = pattern.stretched_to(8 * SCALED_BYTES);
        let is_linear = || time(&longer) < 24 * time(&text) + Duration::from_millis(5);
        assert!(
            (0..3).any(|_| is_linear()),
            "{:?} for {} of {pattern:?}",
            time(&longer),
            longer.len()
        );
    });
}

/// Short pieces of an input, some of which repeat.
#[derive(Debug)]
struct Pattern(Vec<(String, bool)>);

impl Pattern {
    fn of(input: &[u8], random: &mut Rng) -> Self {
        let pieces = (0..random.usize(1..=4)).map(|_| {
            let piece = String::from_utf8_lossy(&input[part_of(input, random)]);
            (piece.into_owned(), random.u8(..4) > 0)
        });
        Self(pieces.collect())
    }

    fn stretched_to(&self, bytes: usize) -> String {
        let repeating = self.0.iter().filter(|(_, repeats)| *repeats);
        let repeating_bytes: usize = repeating.map(|(piece, _)| piece.len()).sum();
        let times = bytes / repeating_bytes.max(1);
        let pieces = self.0.iter();
        pieces
            .map(|(piece, repeats)| piece.repeat(if *repeats { times } else { 1 }))
            .collect()
    }
}

fn long_run() -> Option<Duration> {
    let seconds = std::env::var("CLAW_FUZZ_SECONDS").ok()?;
    let seconds = seconds.parse().expect("CLAW_FUZZ_SECONDS");
    Some(Duration::from_secs(seconds))
}

fn run_times(name: &str, samples: &[&str], times: u64, mut check: impl FnMut(&[u8], &mut Rng)) {
    let length = long_run();
    let first_seed = length.map_or(0, |_| fastrand::u64(..u64::MAX / 2));
    let (began, mut executions) = (Instant::now(), 0);
    while length.map_or(executions < times, |it| began.elapsed() < it) {
        let seed = first_seed + executions;
        let mut random = Rng::with_seed(seed);
        let mut input = pick(samples, &mut random).to_vec();
        for _ in 0..1 << random.u8(..5) {
            mutate(&mut input, samples, &mut random);
            input.truncate(MAX_INPUT_BYTES);
        }
        let checked = catch_unwind(AssertUnwindSafe(|| check(&input, &mut random)));
        let shown = input.escape_ascii();
        assert!(checked.is_ok(), "seed {seed} gave b\"{shown}\"");
        executions += 1;
    }
    println!("{name}: {executions} executions in {:.0?}", began.elapsed());
}

fn pick<'a>(texts: &[&'a str], random: &mut Rng) -> &'a [u8] {
    texts[random.usize(..texts.len())].as_bytes()
}

fn part_of(bytes: &[u8], random: &mut Rng) -> Range<usize> {
    let start = random.usize(..=bytes.len());
    let longest = 1 << random.u8(..8);
    start..bytes.len().min(start + random.usize(..=longest))
}

fn mutate(input: &mut Vec<u8>, samples: &[&str], random: &mut Rng) {
    let part = part_of(input, random);
    let here = part.start..part.start;
    let (replaced, bytes) = match random.u8(..8) {
        0 => (part, Vec::new()),
        1 => (here, vec![random.u8(..)]),
        2 => (here, input[part].repeat(1 << random.u8(..7))),
        3 => (here, pick(AWKWARD, random).to_vec()),
        4 => (here, pick(samples, random).to_vec()),
        5 => {
            let donor = pick(samples, random);
            (part, donor[part_of(donor, random)].to_vec())
        }
        // Replacing a whole value leaves JSON valid, and so gets past the syntax check.
        _ => {
            let next = |marks: &[u8], from: usize| {
                let found = input[from..].iter().position(|byte| marks.contains(byte));
                found.map_or(input.len(), |offset| from + offset)
            };
            let start = input.len().min(next(b":", part.start) + 1);
            let value = String::from_utf8_lossy(pick(AWKWARD, random));
            let value = if random.bool() {
                format!("\"{value}\"")
            } else {
                value.into()
            };
            (start..next(b",}", start), value.into_bytes())
        }
    };
    input.splice(replaced, bytes);
}
