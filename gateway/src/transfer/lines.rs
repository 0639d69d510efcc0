//! Reads JSON Lines, allowing for byte order marks, blank lines and a truncated last line.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;
use serde::de::DeserializeOwned;

use super::progress::warn;
use crate::json::{MAX_PROBLEM_CHARS, cause_of};
use crate::transcript::headline;

/// Five times the largest frame, which bounds the size of a message or an attachment.
const MAX_LINE_BYTES: u64 = 128 * 1024 * 1024;

pub struct Lines {
    pub name: String,
    reader: Box<dyn BufRead>,
    line: Vec<u8>,
    /// The number of the line that was read last.
    pub number: u64,
    /// Blank lines after that one, which were read to see whether it is the last.
    skipped_lines: u64,
    /// The number and length of a last line that was skipped, because its writer had not finished it.
    truncated: Option<(u64, usize)>,
}

/// UTF-8, or what a byte order mark says. Invalid UTF-8 is passed on, for the parser to find.
pub fn decoded(bytes: impl Read + 'static) -> impl BufRead {
    let mut decoder = DecodeReaderBytesBuilder::new();
    BufReader::new(decoder.utf8_passthru(true).strip_bom(true).build(bytes))
}

impl Lines {
    pub fn new(name: &str, bytes: impl Read + 'static, progress: &ProgressBar) -> Self {
        Self {
            name: name.to_owned(),
            reader: Box::new(decoded(progress.wrap_read(bytes))),
            line: Vec::new(),
            number: 0,
            skipped_lines: 0,
            truncated: None,
        }
    }

    pub fn open(path: &Path, progress: &ProgressBar) -> anyhow::Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        Ok(Self::new(&name, file, progress))
    }

    /// The next line's value, or an inner error for a bad line. An outer error ends the reading.
    pub fn next<T: DeserializeOwned>(&mut self) -> anyhow::Result<Option<anyhow::Result<T>>> {
        if !self.advance()? {
            return Ok(None);
        }
        if self.line.len() as u64 > MAX_LINE_BYTES {
            // The line may never end, so reading stops here.
            self.reader = Box::new(std::io::empty());
            let limit = MAX_LINE_BYTES >> 20;
            return Ok(Some(Err(self.problem(format_args!(
                "the line is longer than the limit of {limit} MiB, and nothing after it was read"
            )))));
        }
        let error = match claw_protocol::from_json(self.line.trim_ascii()) {
            Ok(value) => return Ok(Some(Ok(value))),
            Err(error) => error,
        };
        let is_unfinished = error.is_eof() && self.line.trim_ascii_start().starts_with(b"{");
        if is_unfinished && self.is_at_end()? {
            self.truncated = Some((self.number, self.line.trim_ascii().len()));
            return Ok(None);
        }
        let kind = if error.is_data() { "" } else { "not JSON: " };
        let cause = headline(&cause_of(&error), MAX_PROBLEM_CHARS);
        Ok(Some(Err(self.problem(format_args!("{kind}{cause}")))))
    }

    /// An error that names the line that was read last.
    pub fn problem(&self, problem: impl Display) -> anyhow::Error {
        anyhow!("{}:{}: {problem}", self.name, self.number)
    }

    /// Adds the line that was read last to an error.
    pub fn at(&self) -> impl Fn(anyhow::Error) -> anyhow::Error {
        |problem| self.problem(problem)
    }

    /// Returns the length of the last line, if it was truncated.
    pub fn warn_if_truncated(&self, progress: &ProgressBar) -> Option<usize> {
        if let Some((number, _)) = self.truncated {
            let problem = "the last line is torn, and was skipped";
            warn(progress, &format!("{}:{number}: {problem}", self.name));
        }
        self.truncated.map(|(_, bytes)| bytes)
    }

    /// Moves to the next line that is not blank.
    fn advance(&mut self) -> anyhow::Result<bool> {
        loop {
            self.line.clear();
            let mut bounded = self.reader.by_ref().take(MAX_LINE_BYTES + 1);
            let read = bounded.read_until(b'\n', &mut self.line);
            let read = read.with_context(|| format!("cannot read {}", self.name))? as u64;
            if read == 0 {
                return Ok(false);
            }
            self.number += 1 + std::mem::take(&mut self.skipped_lines);
            if read > MAX_LINE_BYTES || !self.line.trim_ascii().is_empty() {
                return Ok(true);
            }
        }
    }

    /// Whether only blank lines remain. It reads none but those.
    fn is_at_end(&mut self) -> anyhow::Result<bool> {
        loop {
            let buffered = self.reader.fill_buf();
            let buffered = buffered.with_context(|| format!("cannot read {}", self.name))?;
            match buffered.first() {
                None => return Ok(true),
                Some(byte) if !byte.is_ascii_whitespace() => return Ok(false),
                Some(&byte) => self.skipped_lines += u64::from(byte == b'\n'),
            }
            self.reader.consume(1);
        }
    }
}
