//! Adapts Markdown's events for a chat: HTML becomes text, an image a link, and a line end a break.
//! The output therefore has only the markup that is made here.

use std::collections::VecDeque;

use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{
    Alignment, CodeBlockKind, CowStr, Event, LinkType, Parser, Tag, TagEnd, TextMergeStream,
};
use pulldown_cmark_escape::escape_html;
use url::Url;

use super::masked::{Masked, Piece};
use super::parse::parser;

/// A browser's time grows with the square of the nesting.
const MAX_DEPTH: usize = 40;
const LINK_SCHEMES: [&str; 3] = ["http", "https", "mailto"];

pub struct Events<'a> {
    masked: &'a Masked<'a>,
    /// How many more formulas are typeset. Even a short one costs as much as a paragraph.
    formulas_left: usize,
    parsed: TextMergeStream<'a, Parser<'a>>,
    ready: VecDeque<Event<'a>>,
    /// One for each open element.
    open: Vec<Within>,
    table: Table,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Prose,
    Link,
    Code,
}

/// The writer would align cells with `style`, which a strict Content-Security-Policy forbids.
#[derive(Default)]
struct Table {
    alignments: Vec<Alignment>,
    column: usize,
    is_in_head: bool,
}

impl<'a> Events<'a> {
    pub fn new(masked: &'a Masked<'a>) -> Option<Self> {
        Some(Self {
            masked,
            formulas_left: 64 + masked.text.len() / 32,
            parsed: TextMergeStream::new(parser(&masked.text)?),
            ready: VecDeque::new(),
            open: Vec::new(),
            table: Table::default(),
        })
    }

    /// Whether the events ended early because of their nesting.
    pub fn nests_too_deeply(&self) -> bool {
        self.open.len() > MAX_DEPTH
    }

    fn take(&mut self, event: Event<'a>) {
        let within = self.open.last().copied();
        match &event {
            Event::Start(Tag::CodeBlock(_)) => self.open.push(Within::Code),
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => self.open.push(Within::Link),
            Event::Start(_) => self.open.push(within.unwrap_or(Within::Prose)),
            Event::End(_) => _ = self.open.pop(),
            _ => {}
        }
        let shown = match event {
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Html(line) => {
                self.take_prose(&line, false);
                line_break()
            }
            // Models use `<br>` in table cells, where Markdown has no line break.
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => line_break(),
            Event::InlineHtml(tag) => return self.take_prose(&tag, false),
            Event::SoftBreak | Event::HardBreak => line_break(),
            Event::Start(Tag::Link {
                link_type: LinkType::Email,
                dest_url,
                ..
            }) => link_start(&format!("mailto:{}", self.masked.restore(&dest_url))),
            Event::Start(Tag::Link { dest_url, .. }) => link_start(&self.masked.restore(&dest_url)),
            Event::Start(Tag::Image { dest_url, .. }) => {
                return self.ready.extend([
                    link_start(&self.masked.restore(&dest_url)),
                    Event::Text("Image: ".into()),
                ]);
            }
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            Event::TaskListMarker(done) => Event::Text(if done { "☑ " } else { "☐ " }.into()),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                let language = self.masked.restore(&language).into();
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language)))
            }
            Event::Code(code) => Event::Code(self.masked.restore(&code).into()),
            Event::Text(text) if within == Some(Within::Code) => {
                Event::Text(self.masked.restore(&text).into())
            }
            Event::Text(text) => return self.take_prose(&text, within == Some(Within::Prose)),
            other => self.table.take(other),
        };
        self.ready.push_back(shown);
    }

    fn take_prose(&mut self, text: &str, links_addresses: bool) {
        for piece in self.masked.pieces(text) {
            match piece {
                Piece::Text(text) if links_addresses => self.link_addresses(&text),
                Piece::Text(text) => self.ready.push_back(Event::Text(text.into_owned().into())),
                Piece::Formula(formula) => {
                    let mathml = (self.formulas_left > 0)
                        .then(|| formula.to_mathml())
                        .flatten();
                    self.formulas_left = self.formulas_left.saturating_sub(1);
                    let written = || Event::Text(formula.written.to_owned().into());
                    self.ready.push_back(mathml.map_or_else(written, markup));
                }
            }
        }
    }

    fn link_addresses(&mut self, text: &str) {
        for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(text) {
            let part = Event::Text(CowStr::from(span.as_str().to_owned()));
            if span.kind().is_some() && span.as_str().starts_with("http") {
                self.ready
                    .extend([link_start(span.as_str()), part, Event::End(TagEnd::Link)]);
            } else {
                self.ready.push_back(part);
            }
        }
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    fn next(&mut self) -> Option<Event<'a>> {
        while self.ready.is_empty() && !self.nests_too_deeply() {
            let event = self.parsed.next()?;
            self.take(event);
        }
        self.ready.pop_front()
    }
}

impl Table {
    fn take<'a>(&mut self, event: Event<'a>) -> Event<'a> {
        let name = if self.is_in_head { "th" } else { "td" };
        match &event {
            Event::Start(Tag::Table(alignments)) => self.alignments.clone_from(alignments),
            Event::Start(Tag::TableHead) => (self.is_in_head, self.column) = (true, 0),
            Event::Start(Tag::TableRow) => (self.is_in_head, self.column) = (false, 0),
            Event::End(TagEnd::TableCell) => self.column += 1,
            Event::Start(Tag::TableCell) => {
                let attribute = match self.alignments.get(self.column) {
                    Some(Alignment::Left) => " align=\"left\"",
                    Some(Alignment::Center) => " align=\"center\"",
                    Some(Alignment::Right) => " align=\"right\"",
                    Some(Alignment::None) | None => "",
                };
                return markup(format!("<{name}{attribute}>"));
            }
            _ => {}
        }
        event
    }
}

fn markup<'a>(html: impl Into<CowStr<'a>>) -> Event<'a> {
    Event::InlineHtml(html.into())
}

fn line_break<'a>() -> Event<'a> {
    markup("<br>\n")
}

/// A link with another scheme keeps its text but gets no target.
fn link_start<'a>(target: &str) -> Event<'a> {
    let url = Url::parse(target).ok();
    let Some(url) = url.filter(|url| LINK_SCHEMES.contains(&url.scheme())) else {
        return markup("<a>");
    };
    let target = escaped(url.as_str());
    markup(format!(
        "<a href=\"{target}\" target=\"_blank\" rel=\"noopener noreferrer\">"
    ))
}

pub fn escaped(text: &str) -> String {
    let mut html = String::with_capacity(text.len());
    escape_html(&mut html, text).expect("a String takes any text");
    html
}
