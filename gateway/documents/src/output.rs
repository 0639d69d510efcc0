//! The text that has been read so far.

use crate::error::Error;

/// The most that a document's text can be, with the note that says that it was cut.
pub const MAX_TEXT_BYTES: usize = 8 << 20;

const CUT: &str = "\n[The text is cut here, because it is longer than 8 MiB.]\n";

#[derive(Default)]
pub struct Output {
    text: String,
    is_full: bool,
}

impl Output {
    pub fn push(&mut self, text: &str) {
        if self.is_full {
            return;
        }
        let room = MAX_TEXT_BYTES - CUT.len() - self.text.len();
        self.is_full = text.len() > room;
        let kept = &text[..text.floor_char_boundary(room)];
        // Databases and models' APIs refuse some control characters.
        let is_control = |it: char| it.is_control() && it != '\n' && it != '\t';
        self.text.extend(kept.split(is_control));
    }

    pub fn line(&mut self, line: &str) {
        self.push(line);
        self.push("\n");
    }

    /// Leaves one blank line, unless the text starts here.
    pub fn blank_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.push("\n");
        }
    }

    /// Starts a page, a sheet or another part.
    pub fn mark(&mut self, name: &str) {
        self.blank_line();
        self.line(&format!("[{name}]"));
    }

    pub fn cut(&mut self) {
        self.is_full = true;
    }

    /// Whether reading can stop.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn finish(mut self) -> Result<String, Error> {
        if self.is_full {
            self.text.push_str(CUT);
        } else if self.text.ends_with("\n\n") {
            self.text.pop();
        }
        if self.text.is_empty() {
            return Err(Error::Empty);
        }
        Ok(self.text)
    }
}
