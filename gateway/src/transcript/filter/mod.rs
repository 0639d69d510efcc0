//! The one path from raw text to shown text. It has no rules yet.

#[derive(Default)]
pub struct DisplayFilter {}

impl DisplayFilter {
    pub fn push(&mut self, chunk: &str, shown: &mut String) {
        shown.push_str(chunk);
    }
}

pub fn show_reply(raw: &str) -> String {
    raw.to_owned()
}

pub use {show_reply as show_note, show_reply as show_partial_reply, show_reply as show_user_text};
