//! Markdown's events as a chat shows them: HTML is text, an image is a link, and a line end is a
//! break. No HTML of the text's gets past this, so the only markup is what is made here.

use std::collections::VecDeque;

use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{Alignment, CowStr, Event, LinkType, Parser, Tag, TagEnd, TextMergeStream};
use url::Url;

use super::escaped;

/// A browser's time grows with the square of the nesting.
const MAX_DEPTH: usize = 40;
const LINK_SCHEMES: [&str; 3] = ["http", "https", "mailto"];

pub struct Events<'a> {
    parsed: TextMergeStream<'a, Parser<'a>>,
    ready: VecDeque<Event<'a>>,
    /// For each open element, whether an address inside it stays plain text.
    open: Vec<bool>,
    table: Table,
}

/// The writer would align cells with `style`, which a strict Content-Security-Policy forbids.
#[derive(Default)]
struct Table {
    alignments: Vec<Alignment>,
    column: usize,
    is_in_head: bool,
}

impl<'a> Events<'a> {
    pub fn new(parser: Parser<'a>) -> Self {
        Self {
            parsed: TextMergeStream::new(parser),
            ready: VecDeque::new(),
            open: Vec::new(),
            table: Table::default(),
        }
    }

    /// The events have then ended early.
    pub fn nests_too_deeply(&self) -> bool {
        self.open.len() > MAX_DEPTH
    }

    fn take(&mut self, event: Event<'a>) {
        let is_literal = self.open.last() == Some(&true);
        match &event {
            Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::CodeBlock(_)) => {
                self.open.push(true)
            }
            Event::Start(_) => self.open.push(is_literal),
            Event::End(_) => _ = self.open.pop(),
            _ => {}
        }
        let shown = match event {
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Html(line) => return self.ready.extend([Event::Text(line), line_break()]),
            // Models break a table cell's lines this way, having no other.
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => line_break(),
            Event::InlineHtml(tag) => Event::Text(tag),
            Event::SoftBreak | Event::HardBreak => line_break(),
            Event::Start(Tag::Link {
                link_type: LinkType::Email,
                dest_url,
                ..
            }) => link_start(&format!("mailto:{dest_url}")),
            Event::Start(Tag::Link { dest_url, .. }) => link_start(&dest_url),
            Event::Start(Tag::Image { dest_url, .. }) => {
                return self
                    .ready
                    .extend([link_start(&dest_url), Event::Text("Image: ".into())]);
            }
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            Event::TaskListMarker(done) => Event::Text(if done { "☑ " } else { "☐ " }.into()),
            Event::Text(text) if !is_literal => return self.link_addresses(&text),
            other => self.table.take(other),
        };
        self.ready.push_back(shown);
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

/// A link to anything else keeps its text, and leads nowhere.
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
