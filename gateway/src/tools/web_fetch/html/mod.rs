//! The main text of an HTML page.
//!
//! The page's own markup says what is main. Scoring its parts, as Readability does, takes time that
//! a hostile page can multiply and that nothing could interrupt.

mod parse;
mod shorten;

use dom_query::{NodeRef, Selection};
use url::Url;

use super::page::{Format, Page};
pub use parse::declared_encoding;

const NEVER_TEXT: &str = "script, style, noscript, template, iframe, svg, select, dialog, nav, \
    [role=navigation], [hidden]:not([hidden=until-found]), [aria-hidden=true]";
/// Inside a page's main part these hold notes and captions, so they are kept there.
const AROUND_THE_TEXT: &str = "body > header, footer, aside, [role=banner], [role=contentinfo], \
    [role=complementary], #header, #footer, #sidebar, #nav, #menu, .footer, .sidebar, .navbar";
/// Blocks that the Markdown writer takes for inline text.
const OTHER_BLOCKS: &str = "address, aside, caption, center, dd, details, dt, fieldset, \
    figcaption, figure, footer, form, header, legend, summary";

/// Text after the first `wanted_bytes` may be left out.
pub fn main_text(html: &str, url: &Url, format: Format, wanted_bytes: usize) -> Page {
    let (document, is_cut) = parse::parse(html);
    let mut page = Page {
        title: document.select_single("head > title").text().to_string(),
        text: String::new(),
        is_cut,
    };
    if let Some(body) = document.body() {
        let base = document.base_uri().and_then(|base| url.join(&base).ok());
        let main = main_part(body);
        page.is_cut |= shorten::shorten(main, base.as_ref().unwrap_or(url), wanted_bytes);
        separate_blocks(main);
        page.text = match format {
            Format::Markdown => main.md(None).trim().to_owned(),
            Format::Text => main.formatted_text().trim().to_owned(),
        };
    }
    page
}

fn main_part(body: NodeRef<'_>) -> NodeRef<'_> {
    let all = Selection::from(body);
    all.select(NEVER_TEXT).remove();
    let text_bytes =
        |node: &NodeRef<'_>| node.text().split_whitespace().map(str::len).sum::<usize>();
    if let Some(main) = all.select("main, [role=main]").nodes().first()
        && text_bytes(main) > 0
    {
        return *main;
    }
    all.select(AROUND_THE_TEXT).remove();
    // A short article is a teaser for another page.
    match all.select("article").nodes() {
        [article] if text_bytes(article) * 2 > text_bytes(&body) => *article,
        _ => body,
    }
}

/// The Markdown writer leaves out a table's caption, and joins the cells of an uneven table.
fn separate_blocks(main: NodeRef<'_>) {
    let all = Selection::from(main);
    for caption in all.select("caption").nodes() {
        if let Some(table) = caption.parent() {
            table.insert_before(caption);
        }
    }
    for cell in all.select("td, th").nodes() {
        cell.append_child(&main.tree.new_text(" "));
    }
    all.select(OTHER_BLOCKS).rename("div");
}
