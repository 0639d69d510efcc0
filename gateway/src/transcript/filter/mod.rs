//! The display rules: what clients see of raw text. Deltas, finals and history all come from here.
//!
//! [`markup`] takes tags out, asking [`code`] where they are literal. [`tidy`] mends the gaps, and
//! holds back white space and the silent token in case nothing follows them.

mod code;
#[cfg(test)]
mod fuzz;
mod markup;
mod tags;
#[cfg(test)]
mod tests;
mod tidy;
mod user;

use markup::{Markup, Rules};
pub use user::show_user_text;

/// Filters a model's text as it streams. The result does not depend on how the text is cut.
#[derive(Default)]
pub struct DisplayFilter(Markup);

impl DisplayFilter {
    /// Appends to `shown` what is now visible. Returns whether it first took back all that it had
    /// appended, which happens once at most: when that text turns out to have been reasoning.
    pub fn push(&mut self, chunk: &str, shown: &mut String) -> bool {
        self.0.push(chunk, shown)
    }

    /// Appends what was held back and turned out to be ordinary text.
    pub fn finish(self, shown: &mut String) {
        self.0.finish(Ending::Whole, shown);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Whole,
    CutShort,
}

pub fn show_reply(raw: &str) -> String {
    let (mut filter, mut shown) = (DisplayFilter::default(), String::new());
    filter.push(raw, &mut shown);
    filter.finish(&mut shown);
    shown
}

/// For an aborted or failed reply: a half-written tag or silent token at the end is dropped.
pub fn show_partial_reply(raw: &str) -> String {
    show(raw, Rules::All, Ending::CutShort)
}

/// For an injected note, which loses only directives and the silent token.
pub fn show_note(raw: &str) -> String {
    show(raw, Rules::DirectivesOnly, Ending::Whole)
}

fn show(raw: &str, rules: Rules, ending: Ending) -> String {
    let (mut markup, mut shown) = (Markup::new(rules), String::new());
    markup.push(raw, &mut shown);
    markup.finish(ending, &mut shown);
    shown
}
