//! Takes tags, and the blocks that they open, out of a stream of text.

use super::Ending;
use super::code::{Code, Place};
use super::tags::{CONTEXT_BEGIN, CONTEXT_END, Miss, THINK_NAMES, Tag, recognise, starts_tool_tag};
use super::tidy::{Gap, Tidy};

/// A code span that goes on for longer after a tag is taken for a stray backtick.
const MAX_SPAN_LOOKAHEAD: usize = 4096;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Rules {
    #[default]
    All,
    DirectivesOnly,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Visible,
    /// At a tag after an opening backtick, reading ahead to learn whether it is code.
    Scouting {
        scout: Code,
        scanned: usize,
    },
    /// At a think tag that reads like a mention, which it is unless it gets closed.
    Doubting {
        scanned: usize,
    },
    Thinking,
    Tool {
        name: &'static str,
        json: Option<Json>,
    },
    Context {
        depth: usize,
    },
}

/// A closing tag within a JSON string closes nothing.
#[derive(Clone, Copy, PartialEq)]
enum Json {
    Outside,
    InString,
    Escaped,
}

#[derive(Default)]
pub struct Markup {
    rules: Rules,
    state: State,
    /// Text whose meaning depends on what follows.
    pending: String,
    code: Code,
    /// How much of the coming text is known to lie in a closed code span.
    literal_bytes: usize,
    /// The rest of the text is known to close no think tag.
    lacks_think_end: bool,
    /// A think tag has come, so the chat template did not open one.
    has_think_tag: bool,
    /// Where this text begins in what is shown.
    shown_from: Option<usize>,
    has_started_over: bool,
    ending: Option<Ending>,
    tidy: Tidy,
}

impl Markup {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            ..Self::default()
        }
    }

    /// Returns whether it took back what it had shown before.
    pub fn push(&mut self, chunk: &str, shown: &mut String) -> bool {
        self.shown_from.get_or_insert(shown.len());
        let mut pending = std::mem::take(&mut self.pending);
        if pending.is_empty() {
            pending += self.consume(chunk, shown);
        } else {
            pending += chunk;
            let taken = pending.len() - self.consume(&pending, shown).len();
            pending.drain(..taken);
        }
        self.pending = pending;
        std::mem::take(&mut self.has_started_over)
    }

    pub fn finish(mut self, ending: Ending, shown: &mut String) {
        self.ending = Some(ending);
        self.push("", shown);
        self.tidy.finish(ending, shown);
    }

    /// Returns the part that has to wait. After the ending, that part is dropped.
    fn consume<'a>(&mut self, mut text: &'a str, shown: &mut String) -> &'a str {
        while !text.is_empty() {
            let taken = match self.state {
                State::Visible => self.visible(text, shown),
                State::Scouting { scout, scanned } => self.scout(text, scout, scanned),
                State::Doubting { scanned } => self.doubt(text, scanned),
                State::Thinking => self.hidden(text, THINK_NAMES),
                State::Tool { name, json: None } => self.hidden(text, &[name]),
                State::Tool {
                    name,
                    json: Some(json),
                } => self.hidden_json(text, name, json),
                State::Context { depth } => self.context(text, depth),
            };
            let Some(taken) = taken else { break };
            self.literal_bytes = self.literal_bytes.saturating_sub(taken);
            text = &text[taken..];
        }
        text
    }

    // Each of these steps returns the bytes that it took, or `None` if it needs more text.

    fn visible(&mut self, text: &str, shown: &mut String) -> Option<usize> {
        let plain = text
            .bytes()
            .position(|byte| byte == b'<' || byte == b'[')
            .unwrap_or(text.len());
        if plain > 0 {
            return self.show(&text[..plain], shown);
        }
        let place = self.code.place();
        let is_at_line_start = self.code.is_at_line_start();
        if self.rules == Rules::All {
            match recognise(text, |cursor| cursor.context_begin(is_at_line_start)) {
                Ok(((), length)) => return self.enter(State::Context { depth: 1 }, length),
                Err(Miss::NotYet) if !self.is_ordinary_after_all(text) => return None,
                Err(_) => {}
            }
        }
        let found = match (place, self.rules) {
            (Place::Fence { .. }, _) => Err(Miss::No),
            _ if self.literal_bytes > 0 => Err(Miss::No),
            (_, Rules::All) if text.starts_with('<') => recognise(text, |cursor| cursor.angled()),
            _ => recognise(text, |cursor| cursor.directive()),
        };
        match found {
            Err(Miss::NotYet) if !self.is_ordinary_after_all(text) => None,
            Err(_) => self.show(&text[..1], shown),
            Ok(_) if place != Place::Prose => self.enter(
                State::Scouting {
                    scout: self.code.scout(),
                    scanned: 0,
                },
                0,
            ),
            Ok((tag, length)) => self.take_tag(tag, text, length, shown),
        }
    }

    /// Whether `text`, which is the start of a tag and the last of what has come, is to be shown.
    fn is_ordinary_after_all(&self, text: &str) -> bool {
        match self.ending {
            None => false,
            Some(Ending::CutShort) => text.len() == 1 && self.tidy.has_text(),
            Some(Ending::Whole) => {
                let is_sentence = self.tidy.follows_space() && !self.code.is_at_line_start();
                is_sentence || !starts_tool_tag(text)
            }
        }
    }

    fn take_tag(
        &mut self,
        tag: Tag,
        text: &str,
        length: usize,
        shown: &mut String,
    ) -> Option<usize> {
        self.has_think_tag |= tag == Tag::Think;
        match tag {
            Tag::Directive => self.tidy.gap(Gap::Directive),
            Tag::ControlToken => self.tidy.gap(Gap::ControlToken),
            Tag::Lone => {}
            Tag::ThinkEnd if self.has_think_tag => {}
            Tag::ThinkEnd => return self.end_opened_thinking(text, length, shown),
            Tag::Tool { name, holds_json } => {
                self.state = State::Tool {
                    name,
                    json: holds_json.then_some(Json::Outside),
                }
            }
            Tag::Think if self.code.is_at_line_start() || !self.tidy.follows_space() => {
                self.state = State::Thinking
            }
            Tag::Think => match text[length..].chars().next() {
                None if self.ending != Some(Ending::Whole) => return None,
                None | Some(' ' | ',' | '.' | ')') if self.lacks_think_end => {
                    return self.show(&text[..length], shown);
                }
                None | Some(' ' | ',' | '.' | ')') => {
                    return self.enter(State::Doubting { scanned: length }, 0);
                }
                Some(_) => self.state = State::Thinking,
            },
        }
        Some(length)
    }

    /// Some chat templates open the think tag themselves, so that all before the closing one is
    /// reasoning. A tag in the middle of a sentence is only a mention.
    fn end_opened_thinking(
        &mut self,
        text: &str,
        length: usize,
        shown: &mut String,
    ) -> Option<usize> {
        let is_mention = match self.tidy.last() {
            Some('"' | '\'' | '(') => match text[length..].chars().next() {
                None if self.ending != Some(Ending::Whole) => return None,
                next => matches!(next, Some('"' | '\'' | ')')),
            },
            Some(' ') if !self.code.is_at_line_start() => match &text.as_bytes()[length..] {
                [] | [b' '] if self.ending != Some(Ending::Whole) => return None,
                after => matches!(
                    after,
                    [] | [b',' | b'.' | b')' | b':' | b';', ..] | [b' ', b'a'..=b'z', ..]
                ),
            },
            _ => false,
        };
        if is_mention {
            return self.show(&text[..length], shown);
        }
        shown.truncate(self.shown_from.unwrap_or(0));
        (self.code, self.tidy) = Default::default();
        (self.has_think_tag, self.has_started_over) = (true, true);
        Some(length)
    }

    fn scout(&mut self, text: &str, mut scout: Code, mut scanned: usize) -> Option<usize> {
        let is_closed = loop {
            if let Some(is_closed) = scout.span_outcome() {
                break is_closed;
            }
            match text.as_bytes().get(scanned) {
                _ if scanned == MAX_SPAN_LOOKAHEAD => break false,
                Some(byte) => scout.read_byte(*byte),
                None if self.ending.is_some() => {
                    scout.read_byte(b'\n');
                    break scout.span_outcome() == Some(true);
                }
                None => {
                    self.state = State::Scouting { scout, scanned };
                    return None;
                }
            }
            scanned += 1;
        };
        if is_closed {
            // The last byte read is the one after the span, or at the very end its last backtick.
            self.literal_bytes = scanned - 1;
        } else {
            self.code.abandon_span();
        }
        self.enter(State::Visible, 0)
    }

    fn doubt(&mut self, text: &str, scanned: usize) -> Option<usize> {
        match find_closing(&text[scanned..], THINK_NAMES) {
            Ok(end) => self.enter(State::Visible, scanned + end),
            Err(_) if self.ending == Some(Ending::Whole) => {
                self.lacks_think_end = true;
                self.enter(State::Visible, 0)
            }
            Err(cleared) => {
                self.state = State::Doubting {
                    scanned: scanned + cleared,
                };
                None
            }
        }
    }

    fn hidden(&mut self, text: &str, names: &[&'static str]) -> Option<usize> {
        match find_closing(text, names) {
            Ok(end) => self.enter(State::Visible, end),
            Err(cleared) => (cleared > 0).then_some(cleared),
        }
    }

    fn hidden_json(&mut self, text: &str, name: &'static str, mut json: Json) -> Option<usize> {
        let mut taken = text.len();
        for (at, byte) in text.bytes().enumerate() {
            json = match (json, byte) {
                (Json::Outside, b'<') => {
                    match recognise(&text[at..], |cursor| cursor.closing(&[name])) {
                        Ok(((), length)) => return self.enter(State::Visible, at + length),
                        Err(Miss::No) => json,
                        Err(Miss::NotYet) => {
                            taken = at;
                            break;
                        }
                    }
                }
                // No JSON string holds a line break, so a lost quote hides one line at most.
                (_, b'\n') | (Json::InString, b'"') => Json::Outside,
                (Json::Outside, b'"') | (Json::Escaped, _) => Json::InString,
                (Json::InString, b'\\') => Json::Escaped,
                _ => json,
            };
        }
        self.state = State::Tool {
            name,
            json: Some(json),
        };
        (taken > 0).then_some(taken)
    }

    fn context(&mut self, text: &str, depth: usize) -> Option<usize> {
        match recognise(text, |cursor| cursor.one_of(&[CONTEXT_BEGIN, CONTEXT_END])) {
            Ok((CONTEXT_BEGIN, length)) => self.enter(State::Context { depth: depth + 1 }, length),
            Ok((_, length)) if depth > 1 => self.enter(State::Context { depth: depth - 1 }, length),
            Ok((_, length)) => self.enter(State::Visible, length),
            Err(Miss::NotYet) => None,
            Err(Miss::No) => Some(
                text.bytes()
                    .skip(1)
                    .position(|byte| byte == b'<')
                    .map_or(text.len(), |at| at + 1),
            ),
        }
    }

    fn enter(&mut self, state: State, taken: usize) -> Option<usize> {
        self.state = state;
        Some(taken)
    }

    fn show(&mut self, text: &str, shown: &mut String) -> Option<usize> {
        self.code.read(text);
        self.tidy.push(text, shown);
        Some(text.len())
    }
}

/// The end of the first closing tag, or else the bytes that are sure to hold none.
fn find_closing(text: &str, names: &[&'static str]) -> Result<usize, usize> {
    for (at, _) in text.match_indices('<') {
        match recognise(&text[at..], |cursor| cursor.closing(names)) {
            Ok(((), length)) => return Ok(at + length),
            Err(Miss::NotYet) => return Err(at),
            Err(Miss::No) => {}
        }
    }
    Err(text.len())
}
