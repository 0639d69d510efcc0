//! Markdown as HTML that is safe to put into a page: it runs nothing and fetches nothing.

use std::sync::LazyLock;

use ammonia::{Builder, UrlRelative};
use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{
    CowStr, Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream, html,
};

const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS);
/// An HTML parser's time grows with the square of the nesting, so deeper text is shown as it is.
const MAX_DEPTH: usize = 40;
/// Short rows of a wide table are padded, and a link's definition is repeated at each use.
const MAX_GROWTH: usize = 32;

static SANITISER: LazyLock<Builder<'static>> = LazyLock::new(|| {
    let mut builder = Builder::default();
    builder
        .rm_tags(["img"])
        .add_tag_attributes("code", ["class"])
        .url_schemes(["http", "https", "mailto"].into())
        .url_relative(UrlRelative::Deny)
        .set_tag_attribute_value("a", "target", "_blank");
    builder
});

pub fn to_html(text: &str) -> String {
    let mut markup = String::new();
    if let Some(events) = events(text) {
        html::push_html(&mut markup, events.into_iter());
    }
    if markup.is_empty() && !text.trim().is_empty() || markup.len() > (text.len() + 64) * MAX_GROWTH
    {
        return format!("<pre><code>{}</code></pre>", ammonia::clean_text(text));
    }
    // A strict Content-Security-Policy allows no `style` attribute.
    let markup = markup
        .replace("<th style=\"text-align: ", "<th align=\"")
        .replace("<td style=\"text-align: ", "<td align=\"");
    SANITISER.clean(&markup).to_string()
}

/// Splits text that is still growing into what is settled and what more text may yet change. That
/// is its last two blocks: a paragraph "2" can still become an item of the list above it.
pub fn split_unfinished(text: &str) -> (&str, &str) {
    let (mut depth, mut starts) = (0_usize, [0, 0]);
    for (event, range) in Parser::new_ext(text, OPTIONS).into_offset_iter() {
        if depth == 0 {
            starts = [starts[1], range.start];
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    text.split_at(text[..starts[0]].rfind('\n').map_or(0, |end| end + 1))
}

/// As a chat shows it: HTML is text, an image is a link, and a line end is a break. `None` if the
/// text nests too deeply.
fn events(text: &str) -> Option<Vec<Event<'_>>> {
    let mut events = Vec::new();
    // For each open element, whether an address inside it stays plain text.
    let mut open = Vec::new();
    for event in TextMergeStream::new(Parser::new_ext(text, OPTIONS)) {
        let is_literal = open.last() == Some(&true);
        match &event {
            Event::Start(_) if open.len() == MAX_DEPTH => return None,
            Event::Start(Tag::Link { .. } | Tag::Image { .. } | Tag::CodeBlock(_)) => {
                open.push(true)
            }
            Event::Start(_) => open.push(is_literal),
            Event::End(_) => _ = open.pop(),
            _ => {}
        }
        match event {
            Event::Start(Tag::HtmlBlock) => events.push(Event::Start(Tag::Paragraph)),
            Event::End(TagEnd::HtmlBlock) => events.push(Event::End(TagEnd::Paragraph)),
            Event::Html(line) => events.extend([Event::Text(line), Event::HardBreak]),
            // Models break a table cell's lines this way, having no other.
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => {
                events.push(Event::HardBreak)
            }
            Event::InlineHtml(tag) => events.push(Event::Text(tag)),
            Event::Start(Tag::Image { dest_url, .. }) => {
                events.extend([link_to(dest_url), Event::Text("Image: ".into())])
            }
            Event::End(TagEnd::Image) => events.push(Event::End(TagEnd::Link)),
            Event::SoftBreak => events.push(Event::HardBreak),
            Event::TaskListMarker(done) => {
                events.push(Event::Text(if done { "☑ " } else { "☐ " }.into()))
            }
            Event::Text(text) if !is_literal => link_addresses(&text, &mut events),
            other => events.push(other),
        }
    }
    Some(events)
}

fn link_addresses(text: &str, events: &mut Vec<Event<'_>>) {
    for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(text) {
        let part = CowStr::from(span.as_str().to_owned());
        if span.kind().is_some() && part.starts_with("http") {
            let start = link_to(part.clone());
            events.extend([start, Event::Text(part), Event::End(TagEnd::Link)]);
        } else {
            events.push(Event::Text(part));
        }
    }
}

fn link_to(dest_url: CowStr<'_>) -> Event<'_> {
    Event::Start(Tag::Link {
        link_type: LinkType::Inline,
        dest_url,
        title: "".into(),
        id: "".into(),
    })
}
