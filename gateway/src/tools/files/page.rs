//! The part of a text that fits into one tool result.

use crate::domain::{Error, Result};

/// Room for the line that says where to read on.
const NOTICE_BYTES: usize = 80;

/// Each counts from 1, and 0 is the same as none.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub line: Option<usize>,
    /// In characters, within that line.
    pub column: Option<usize>,
    pub lines: Option<usize>,
}

pub struct Page {
    pub text: String,
    pub is_whole: bool,
}

/// Whole lines within `limit`, or else the start of one. `line_name` is what the tool calls the first line.
pub fn page(text: &str, wanted: Wanted, limit: usize, line_name: &str) -> Result<Page> {
    let (first, column) = (
        wanted.line.unwrap_or(1).max(1),
        wanted.column.unwrap_or(1).max(1),
    );
    let (most, room) = (
        wanted.lines.filter(|&it| it > 0),
        limit.saturating_sub(NOTICE_BYTES),
    );
    let cut = |page: &str, next: String| {
        let text = format!(
            "{page}[It has {} lines. Read on with {line_name} {next}.]",
            text.lines().count()
        );
        Ok(Page {
            text,
            is_whole: false,
        })
    };
    let mut page = String::new();
    for (taken, mut line) in text.split_inclusive('\n').skip(first - 1).enumerate() {
        if taken == 0 {
            line = line
                .char_indices()
                .nth(column - 1)
                .map_or("", |(at, _)| &line[at..]);
            if line.len() > room {
                let kept = &line[..line.floor_char_boundary(room)];
                return cut(
                    &format!("{kept}\n"),
                    format!("{first} and column {}", column + kept.chars().count()),
                );
            }
        } else if Some(taken) == most || page.len() + line.len() > room {
            return cut(&page, (first + taken).to_string());
        }
        page += line;
    }
    if page.is_empty() && first > 1 {
        return Err(Error::UnsupportedFile(format!(
            "It has only {} lines.",
            text.lines().count()
        )));
    }
    Ok(Page {
        is_whole: page.len() == text.len(),
        text: page,
    })
}
