//! From Markdown to Slack's format. The only `<` in the result starts a link to the web or to an email address.

use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{Event, Tag, TagEnd, TextMergeStream};
use unicode_width::UnicodeWidthStr;
use url::Url;

use crate::transcript::markdown::parse::parser;

/// A wider cell does not widen its column.
const MAX_COLUMN_WIDTH: usize = 40;

/// Both kinds are escaped.
pub enum Block {
    Prose(String),
    Code(String),
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

pub fn render(markdown: &str) -> Vec<Block> {
    let Some(events) = parser(markdown) else {
        return vec![Block::Prose(escape(markdown))];
    };
    let mut writer = Writer::default();
    TextMergeStream::new(events).for_each(|event| writer.write(event));
    writer.end_prose();
    writer.blocks
}

#[derive(Default)]
struct Writer {
    blocks: Vec<Block>,
    text: String,
    /// The next number of each open list, or `None` for one with bullets.
    lists: Vec<Option<u64>>,
    quotes: usize,
    /// Slack does not nest these.
    bolds: usize,
    /// For each open link or image, whether it has been written as a link.
    links: Vec<bool>,
    is_in_code: bool,
    table: Option<Vec<Vec<String>>>,
}

impl Writer {
    fn write(&mut self, event: Event<'_>) {
        if let Some(rows) = &mut self.table {
            let words = match event {
                Event::Start(Tag::TableHead | Tag::TableRow) => return rows.push(Vec::new()),
                Event::Start(Tag::TableCell) => {
                    return rows
                        .last_mut()
                        .into_iter()
                        .for_each(|row| row.push(String::new()));
                }
                Event::End(TagEnd::Table) => {
                    let table = aligned(rows);
                    self.table = None;
                    return self.add_code(&table);
                }
                Event::Start(Tag::Link { dest_url, .. }) => format!("({dest_url}) "),
                Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => {
                    text.into_string()
                }
                _ => return,
            };
            if let Some(cell) = rows.last_mut().and_then(|row| row.last_mut()) {
                cell.push_str(&words);
            }
            return;
        }
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) if self.is_in_code => self.text.push_str(&text),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.add_words(&text)
            }
            Event::Code(code) => self.add(&format!("`{}`", escape(&code))),
            Event::SoftBreak | Event::HardBreak if !self.links.is_empty() => self.add(" "),
            Event::SoftBreak | Event::HardBreak => self.text.push('\n'),
            Event::Rule => {
                self.add("———");
                self.end_lines(2);
            }
            Event::TaskListMarker(is_done) => self.add(if is_done { "☑ " } else { "☐ " }),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Heading { .. } | Tag::Strong => {
                self.bolds += 1;
                self.mark_bold();
            }
            Tag::Emphasis => self.add("_"),
            Tag::Strikethrough => self.add("~"),
            Tag::BlockQuote(_) => {
                self.end_lines(1);
                self.quotes += 1;
            }
            Tag::CodeBlock(_) => {
                self.end_prose();
                self.is_in_code = true;
            }
            Tag::Table(_) => {
                self.end_prose();
                self.table = Some(Vec::new());
            }
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                self.end_lines(1);
                let marker = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}.", std::mem::replace(number, *number + 1)),
                    _ => "•".to_owned(),
                };
                self.add(&format!(
                    "{}{marker} ",
                    "    ".repeat(self.lists.len().saturating_sub(1))
                ));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let target = link_target(&dest_url).filter(|_| self.links.is_empty());
                self.links.push(target.is_some());
                if let Some(target) = target {
                    self.add(&format!("<{target}|"));
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Heading(_) | TagEnd::Strong => {
                self.mark_bold();
                self.bolds -= 1;
            }
            TagEnd::Emphasis => self.add("_"),
            TagEnd::Strikethrough => self.add("~"),
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::CodeBlock => {
                let code = std::mem::take(&mut self.text);
                self.add_code(&code);
                self.is_in_code = false;
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Link | TagEnd::Image => self.end_link(),
            _ => {}
        }
        if matches!(
            tag,
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock | TagEnd::List(_)
        ) {
            self.end_lines(if self.lists.is_empty() { 2 } else { 1 });
        }
    }

    fn end_link(&mut self) {
        if self.links.pop() == Some(true) {
            self.text.truncate(self.text.trim_end_matches('|').len());
            self.text.push('>');
        }
    }

    fn mark_bold(&mut self) {
        if self.bolds == 1 {
            self.add("*");
        }
    }

    /// Slack is told to find no mentions in the text, and so it finds no addresses either.
    fn add_words(&mut self, words: &str) {
        for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(words) {
            let target = span
                .kind()
                .filter(|_| self.links.is_empty())
                .and_then(|_| link_target(span.as_str()));
            self.add(&target.map_or_else(|| escape(span.as_str()), |it| format!("<{it}>")));
        }
    }

    fn add(&mut self, mrkdwn: &str) {
        if self.quotes > 0 && (self.text.is_empty() || self.text.ends_with('\n')) {
            self.text.push_str("> ");
        }
        self.text.push_str(mrkdwn);
    }

    fn end_lines(&mut self, count: usize) {
        while !self.text.is_empty() && !self.text.ends_with(&"\n\n"[..count]) {
            self.text.push('\n');
        }
    }

    fn end_prose(&mut self) {
        let text = std::mem::take(&mut self.text);
        self.blocks.push(Block::Prose(text.trim_end().to_owned()));
    }

    fn add_code(&mut self, code: &str) {
        // Slack has no longer fence, so a zero-width space keeps backticks from ending the block.
        let code = escape(code.trim_end()).replace("```", "`\u{200b}`\u{200b}`\u{200b}");
        self.blocks.push(Block::Code(code));
    }
}

fn link_target(url: &str) -> Option<String> {
    let url = Url::parse(url)
        .ok()
        .filter(|it| matches!(it.scheme(), "http" | "https" | "mailto"))?;
    Some(escape(url.as_str()).replace('|', "%7C"))
}

/// Slack has no tables in text, so they become code.
fn aligned(rows: &[Vec<String>]) -> String {
    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().min(MAX_COLUMN_WIDTH).max(*width);
        }
    }
    let line = |row: &Vec<String>| {
        let padded = |(cell, width): (&String, &usize)| {
            format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())))
        };
        Vec::from_iter(row.iter().zip(&widths).map(padded))
            .join(" | ")
            .trim_end()
            .to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
