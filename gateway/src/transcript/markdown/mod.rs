//! Markdown as HTML that is safe to put into a page: it runs nothing and fetches nothing.
//!
//! Time and memory are linear in the text. Text that would break that is shown as one code block.

mod chat;
mod cost;
mod formulas;
#[cfg(test)]
mod fuzz;
mod masked;
mod mathml;

use std::fmt;

use masked::Masked;
use pulldown_cmark::{Event, Options, Parser, html};
use pulldown_cmark_escape::escape_html;

const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS);
/// A link's definition is repeated at each use, and markup is longer than its Markdown.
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

fn parser(text: &str) -> Option<Parser<'_>> {
    cost::is_linear(text).then(|| Parser::new_ext(text, OPTIONS))
}

/// Splits text that is still growing into what is settled and what more text may yet change. That
/// is its last two blocks: a paragraph "2" can still become an item of the list above it.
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
    let may_hold_formula = ["$$", "\\[", "\\("]
        .iter()
        .any(|opening| text.contains(opening));
    let line_starts = starts
        .iter()
        .rev()
        .skip(1)
        .map(|&start| text[..start].rfind('\n').map_or(0, |end| end + 1));
    let follows_blank_line =
        |&start: &usize| text[..start].ends_with("\n\n") || text[..start].ends_with("\n\r\n");
    let mut splits = line_starts
        .take(MAX_SPLITS_TRIED)
        .filter(|start| !may_hold_formula || follows_blank_line(start));
    text.split_at(splits.next().unwrap_or(0))
}

fn escaped(text: &str) -> String {
    let mut html = String::with_capacity(text.len());
    escape_html(&mut html, text).expect("a String takes any text");
    html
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
