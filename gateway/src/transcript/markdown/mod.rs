//! Markdown as HTML that is safe to put into a page: it runs nothing and fetches nothing.
//!
//! Time and memory are linear in the text. Text that would break that is shown as one code block.

mod chat;
mod formulas;
#[cfg(test)]
mod fuzz;
mod masked;
mod mathml;
pub mod parse;

use std::fmt;

use chat::escaped;
use masked::Masked;
use parse::parser;
use pulldown_cmark::{Event, Parser, html};

/// How much larger than the text the HTML may be. A link's definition is repeated at each use.
const MAX_GROWTH: usize = 32;
const MAX_SPLITS_TRIED: usize = 16;

pub fn to_html(text: &str) -> String {
    render(text).unwrap_or_else(|| format!("<pre><code>{}</code></pre>", escaped(text)))
}

fn render(text: &str) -> Option<String> {
    let masked = Masked::new(text);
    let mut events = chat::Events::new(&masked)?;
    let mut output = BoundedString {
        text: String::new(),
        limit: (text.len() + 128) * MAX_GROWTH,
    };
    html::write_html_fmt(&mut output, &mut events).ok()?;
    let is_lost = output.text.is_empty() && !text.trim().is_empty();
    (!events.nests_too_deeply() && !is_lost).then_some(output.text)
}

/// Splits streaming text into a finished part and a part that more text may still change. The
/// latter is the last two blocks, because a paragraph "2" can still become an item of the list
/// above it.
pub fn split_unfinished(text: &str) -> (&str, &str) {
    let (mut depth, mut starts) = (0_usize, Vec::new());
    for (event, range) in parser(text).into_iter().flat_map(Parser::into_offset_iter) {
        if depth == 0 {
            starts.push(range.start);
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    // A formula's lines can look like blocks of their own, but none of them is blank.
    let may_hold_formula = ["$$", "\\[", "\\("].iter().any(|it| text.contains(it));
    let line_start = |&start: &usize| text[..start].rfind('\n').map_or(0, |end| end + 1);
    let line_starts = starts.iter().rev().skip(1).map(line_start);
    let follows_blank_line =
        |&start: &usize| text[..start].ends_with("\n\n") || text[..start].ends_with("\n\r\n");
    let mut splits = line_starts
        .take(MAX_SPLITS_TRIED)
        .filter(|start| !may_hold_formula || follows_blank_line(start));
    text.split_at(splits.next().unwrap_or(0))
}

struct BoundedString {
    text: String,
    limit: usize,
}

impl fmt::Write for BoundedString {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if self.text.len() + piece.len() > self.limit {
            return Err(fmt::Error);
        }
        self.text += piece;
        Ok(())
    }
}
