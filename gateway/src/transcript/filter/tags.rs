//! Recognises one tag at the start of a text that may be incomplete.

pub const CONTEXT_BEGIN: &str = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>";
pub const CONTEXT_END: &str = "<<<END_OPENCLAW_INTERNAL_CONTEXT>>>";
pub const THINK_NAMES: &[&str] = &["think", "thinking", "thought", "reasoning", "antthinking"];
const TOOL_NAMES: &[&str] = &[
    "tool_call",
    "tool_calls",
    "function_call",
    "function_calls",
    "tool_result",
];
const NESTED_CALL_STARTS: &[&str] = &[
    "<invoke",
    "<function",
    "<tool",
    "<param",
    "<name",
    "<arg",
    "</tool",
    "</function",
];
const BARS: &[&str] = &["|", "｜"];
/// A longer tag is treated as text. This bounds what is held back, and the work per character.
const MAX_TAG_BYTES: usize = 320;

#[derive(Clone, Copy, PartialEq)]
pub enum Miss {
    No,
    /// The text ends where it could still become the tag.
    NotYet,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    Directive,
    ControlToken,
    /// An element with no content.
    SelfClosing,
    Think,
    /// A closing think tag with no opening one.
    ThinkEnd,
    /// The start of a tool call, with the tag's name.
    Tool(&'static str),
    JsonTool(&'static str),
}

/// The text that is still to be matched.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(&'a str);

/// Applies `rule` to the start of `text`, and also returns the bytes that it took.
pub fn recognise<T>(
    text: &str,
    rule: impl FnOnce(&mut Cursor<'_>) -> Result<T, Miss>,
) -> Result<(T, usize), Miss> {
    let window = &text[..text.ceil_char_boundary(MAX_TAG_BYTES)];
    let mut cursor = Cursor(window);
    match rule(&mut cursor) {
        Ok(found) => Ok((found, window.len() - cursor.0.len())),
        Err(_) if window.len() >= MAX_TAG_BYTES => Err(Miss::No),
        Err(miss) => Err(miss),
    }
}

impl Cursor<'_> {
    /// Takes `literal`, in any case, if it comes next.
    pub fn takes(&mut self, literal: &str) -> Result<bool, Miss> {
        let shared = literal.len().min(self.0.len());
        if !self.0.as_bytes()[..shared].eq_ignore_ascii_case(&literal.as_bytes()[..shared]) {
            return Ok(false);
        }
        self.0 = self.0.get(literal.len()..).ok_or(Miss::NotYet)?;
        Ok(true)
    }

    pub fn one_of(&mut self, literals: &[&'static str]) -> Result<&'static str, Miss> {
        for literal in literals {
            if self.takes(literal)? {
                return Ok(literal);
            }
        }
        Err(Miss::No)
    }

    /// Returns the first character that is not skipped.
    fn skip(&mut self, is_skipped: impl Fn(char) -> bool) -> Result<char, Miss> {
        self.0 = self.0.trim_start_matches(is_skipped);
        self.0.chars().next().ok_or(Miss::NotYet)
    }

    fn skip_spaces(&mut self) -> Result<char, Miss> {
        self.skip(|c| c == ' ' || c == '\t')
    }

    /// An element's whole name, if it is one of `names`.
    fn name(&mut self, names: &[&'static str]) -> Result<Option<&'static str>, Miss> {
        for name in names {
            let mut after = *self;
            if after.takes(name)? && matches!(after.skip(|_| false)?, '>' | '/' | ' ' | '\t') {
                *self = after;
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Takes the attributes and the `>`. Returns whether the element closes itself.
    fn tag_end(&mut self) -> Result<bool, Miss> {
        while !matches!(self.skip_spaces()?, '>' | '/') {
            self.skip(is_name_char)?;
            self.one_of(&["="])?;
            match self.skip(|_| false)? {
                quote @ ('"' | '\'') => {
                    self.0 = &self.0[1..];
                    self.skip(|c| c != quote && c != '\n')?;
                    self.one_of(&["\"", "'"])?;
                }
                _ => _ = self.skip(is_name_char)?,
            }
        }
        Ok(self.one_of(&[">", "/>"])? == "/>")
    }

    pub fn directive(&mut self) -> Result<Tag, Miss> {
        self.one_of(&["[["])?;
        self.skip_spaces()?;
        if self.one_of(&["reply_to_current", "audio_as_voice", "reply_to"])? == "reply_to" {
            self.skip_spaces()?;
            self.one_of(&[":"])?;
            self.skip(|c| c != ']' && c != '\n')?;
        }
        self.skip_spaces()?;
        self.one_of(&["]]"]).map(|_| Tag::Directive)
    }

    /// Any tag that starts with `<`, except the markers of runtime context.
    pub fn angled(&mut self) -> Result<Tag, Miss> {
        self.one_of(&["<"])?;
        if self.takes(BARS[0])? || self.takes(BARS[1])? {
            self.skip(|c| !matches!(c, '|' | '｜' | '\n'))?;
            self.one_of(BARS)?;
            return self.one_of(&[">"]).map(|_| Tag::ControlToken);
        }
        let is_closing = self.takes("/")?;
        if self.name(THINK_NAMES)?.is_some() {
            return Ok(match (self.tag_end()?, is_closing) {
                (true, _) => Tag::SelfClosing,
                (false, true) => Tag::ThinkEnd,
                (false, false) => Tag::Think,
            });
        }
        if is_closing {
            return Err(Miss::No);
        }
        let name = self.name(TOOL_NAMES)?.ok_or(Miss::No)?;
        if self.tag_end()? {
            return Ok(Tag::SelfClosing);
        }
        let mut content = *self;
        if matches!(content.skip(char::is_whitespace)?, '{' | '[') {
            return Ok(Tag::JsonTool(name));
        }
        // Some models put the tool's name first, right after the tag.
        if content.0.len() == self.0.len() {
            content.skip(is_name_char)?;
            content.skip(|c| c == '\n')?;
        }
        content.one_of(NESTED_CALL_STARTS).map(|_| Tag::Tool(name))
    }

    pub fn closing(&mut self, names: &[&'static str]) -> Result<(), Miss> {
        self.one_of(&["</"])?;
        self.name(names)?.ok_or(Miss::No)?;
        self.skip_spaces()?;
        self.one_of(&[">"]).map(drop)
    }

    /// The marker counts only at the start or the end of a line.
    pub fn context_begin(&mut self, is_at_line_start: bool) -> Result<(), Miss> {
        self.one_of(&[CONTEXT_BEGIN])?;
        if is_at_line_start || matches!(self.skip_spaces()?, '\r' | '\n') {
            Ok(())
        } else {
            Err(Miss::No)
        }
    }
}

pub fn starts_tool_tag(text: &str) -> bool {
    let starts = recognise(text, |cursor| cursor.one_of(&["<tool_", "<function_"]));
    starts.is_ok()
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.' | ':')
}
