//! The display rules: what clients see of raw text, in deltas, final messages and history.
//!
//! [`markup`] removes tags, unless [`code`] finds them in Markdown code. [`tidy`] fixes the spacing
//! around them, and holds back white space and the silent token until more text follows.

mod code;
#[cfg(test)]
mod fuzz;
mod markup;
mod media_line;
mod tags;
#[cfg(test)]
mod tests;
mod tidy;
mod user;

use markup::{Markup, Rules};
use tidy::Ending;
pub use user::show_user_text;

/// Filters a model's text as it streams. The result does not depend on how it is split into chunks.
#[derive(Default)]
pub struct DisplayFilter(Markup);

impl DisplayFilter {
    /// Appends to `shown` what is now visible. Returns whether it first removed all that it had
    /// appended, which happens at most once, when that text turns out to be reasoning.
    pub fn push(&mut self, chunk: &str, shown: &mut String) -> bool {
        self.0.push(chunk, shown)
    }
}

pub fn show_reply(raw: &str) -> String {
    show(raw, Rules::All, Ending::Complete)
}

/// For a reply that handed over no file, such as an imported one.
pub fn show_reply_with_media_lines(raw: &str) -> String {
    show(raw, Rules::AllButMedia, Ending::Complete)
}

/// The paths in the reply's `MEDIA:` lines.
pub fn handed_paths(raw: &str) -> Vec<String> {
    if !raw.contains("MEDIA:") {
        return Vec::new();
    }
    let (mut markup, mut shown) = (Markup::default(), String::new());
    markup.push(raw, &mut shown);
    markup.finish(Ending::Complete, &mut shown)
}

/// For an aborted or failed reply: a half-written tag or silent token at the end is dropped.
pub fn show_partial_reply(raw: &str) -> String {
    show(raw, Rules::All, Ending::CutShort)
}

/// For an injected note, which loses only directives and the silent token.
pub fn show_note(raw: &str) -> String {
    show(raw, Rules::DirectivesOnly, Ending::Complete)
}

fn show(raw: &str, rules: Rules, ending: Ending) -> String {
    let (mut markup, mut shown) = (Markup::new(rules), String::new());
    markup.push(raw, &mut shown);
    markup.finish(ending, &mut shown);
    shown
}
