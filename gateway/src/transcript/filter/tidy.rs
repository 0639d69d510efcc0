//! Trims the visible text, drops a trailing silent token, and fixes spacing where tags were.

const SILENT_TOKEN: &str = "NO_REPLY";

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Complete,
    CutShort,
}

/// What was removed from the text.
#[derive(Clone, Copy, PartialEq)]
pub enum Gap {
    /// A space is added if two words would otherwise join.
    ControlToken,
    /// Likewise, and a double space is avoided.
    Directive,
}

#[derive(Default)]
pub struct Tidy {
    /// White space, silent tokens and the start of one.
    held: String,
    /// How many bytes of the silent token the last word matches.
    matched: usize,
    /// The last character taken, whether shown or held.
    last: Option<char>,
    gap: Option<Gap>,
    has_shown: bool,
}

impl Tidy {
    pub fn has_text(&self) -> bool {
        self.has_shown || !self.held.trim_start().is_empty()
    }

    pub fn last(&self) -> Option<char> {
        self.last
    }

    pub fn follows_space(&self) -> bool {
        self.last == Some(' ')
    }

    pub fn gap(&mut self, gap: Gap) {
        if self.gap != Some(Gap::Directive) {
            self.gap = Some(gap);
        }
    }

    pub fn push(&mut self, mut text: &str, shown: &mut String) {
        if self.gap == Some(Gap::Directive) && self.last.is_some_and(char::is_whitespace) {
            text = text.trim_start_matches([' ', '\t']);
        }
        let Some(first) = text.chars().next() else {
            return;
        };
        if self.gap.take().is_some()
            && first.is_alphanumeric()
            && self.last.is_some_and(char::is_alphanumeric)
        {
            self.take(' ', shown);
        }
        // Everything up to the last character that cannot be part of the token is shown at once.
        let certain = text.trim_end_matches(|c: char| {
            c.is_whitespace() || SILENT_TOKEN.contains(c.to_ascii_uppercase())
        });
        if !certain.is_empty() {
            self.release(certain, shown);
            self.last = certain.chars().next_back();
        }
        for c in text[certain.len()..].chars() {
            self.take(c, shown);
        }
    }

    pub fn finish(mut self, ending: Ending, shown: &mut String) {
        let word = &self.held[self.held.len() - self.matched..];
        // "No" is an ordinary word, and so is "NO" after other words, so neither is dropped.
        let is_half_token =
            word.contains('_') || (!self.has_shown && SILENT_TOKEN.starts_with(word));
        if self.is_within_token() && !(ending == Ending::CutShort && is_half_token) {
            self.release("", shown);
        }
    }

    fn is_within_token(&self) -> bool {
        (1..SILENT_TOKEN.len()).contains(&self.matched)
    }

    fn take(&mut self, c: char, shown: &mut String) {
        let may_be_token = self.matched > 0 || self.last.is_none_or(char::is_whitespace);
        if c.is_whitespace() {
            if self.is_within_token() {
                self.release("", shown);
            }
            self.matched = 0;
            self.held.push(c);
        } else if may_be_token && SILENT_TOKEN[self.matched..].starts_with(c.to_ascii_uppercase()) {
            self.matched += 1;
            self.held.push(c);
        } else {
            self.release(c.encode_utf8(&mut [0; 4]), shown);
        }
        self.last = Some(c);
    }

    /// Shows what was held, then `text`.
    fn release(&mut self, text: &str, shown: &mut String) {
        for part in [&self.held, text] {
            let part = if self.has_shown {
                part
            } else {
                part.trim_start()
            };
            self.has_shown |= !part.is_empty();
            shown.push_str(part);
        }
        self.held.clear();
        self.matched = 0;
    }
}
