//! Removes tags, and the blocks that they open, from a stream of text.

use super::code::{Code, Place};
use super::media_line;
use super::tags::{CONTEXT_BEGIN, CONTEXT_END, Miss, THINK_NAMES, Tag, recognise, starts_tool_tag};
use super::tidy::{Ending, Gap, Tidy};

/// If a code span is not closed within this many bytes after a tag, its backtick counts as stray.
const MAX_SPAN_LOOKAHEAD: usize = 4096;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Rules {
    #[default]
    All,
    /// For a reply that handed over no file, whatever its text says.
    AllButMedia,
    DirectivesOnly,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Visible,
    /// At a tag after an opening backtick, reading ahead to learn whether it is code.
    InOpenSpan {
        lookahead: Code,
        scanned: usize,
    },
    /// At a think tag in mid-sentence. It is ordinary text unless a closing tag follows.
    MaybeThinking {
        scanned: usize,
    },
    Thinking,
    /// In the tool call of this tag name.
    Tool(&'static str),
    JsonTool(&'static str, Json),
    Context {
        depth: usize,
    },
}

/// The position in a tool call's JSON. A closing tag inside a string does not end the call.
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
    /// A think tag has been seen, so the chat template did not open one.
    has_think_tag: bool,
    /// Where this text begins in what is shown.
    shown_from: Option<usize>,
    has_retracted: bool,
    ending: Option<Ending>,
    tidy: Tidy,
    /// From the `MEDIA:` lines that were removed.
    paths: Vec<String>,
}

impl Markup {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            ..Self::default()
        }
    }

    /// Returns whether it retracted what it had shown before.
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
        std::mem::take(&mut self.has_retracted)
    }

    /// Returns the paths of the files that the text hands over.
    pub fn finish(mut self, ending: Ending, shown: &mut String) -> Vec<String> {
        self.ending = Some(ending);
        self.push("", shown);
        self.tidy.finish(ending, shown);
        self.paths
    }

    /// Returns the part that needs more text to be decided. The stream's end drops that part.
    fn consume<'a>(&mut self, mut text: &'a str, shown: &mut String) -> &'a str {
        while !text.is_empty() {
            let taken = match self.state {
                State::Visible => self.visible(text, shown),
                State::InOpenSpan { lookahead, scanned } => {
                    self.scan_span(text, lookahead, scanned)
                }
                State::MaybeThinking { scanned } => self.maybe_thinking(text, scanned),
                State::Thinking => self.hidden(text, THINK_NAMES),
                State::Tool(name) => self.hidden(text, &[name]),
                State::JsonTool(name, json) => self.hidden_json(text, name, json),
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
        let tag_start = text
            .bytes()
            .position(|byte| matches!(byte, b'<' | b'[' | b'M'));
        let plain = tag_start.unwrap_or(text.len());
        if plain > 0 {
            return self.show(&text[..plain], shown);
        }
        let place = self.code.place();
        let is_at_line_start = self.code.is_at_line_start();
        if text.starts_with('M') {
            let may_hand_over =
                self.rules == Rules::All && is_at_line_start && !matches!(place, Place::Fence(..));
            return match may_hand_over.then(|| media_line::recognise(text, self.ending)) {
                Some(Ok((path, length))) => {
                    self.paths.push(path.to_owned());
                    Some(length)
                }
                Some(Err(Miss::NotYet)) => None,
                _ => self.show("M", shown),
            };
        }
        if self.rules != Rules::DirectivesOnly {
            match recognise(text, |cursor| cursor.context_begin(is_at_line_start)) {
                Ok(((), length)) => return self.enter(State::Context { depth: 1 }, length),
                Err(Miss::NotYet) if !self.shows_incomplete_tag(text) => return None,
                Err(_) => {}
            }
        }
        let found = match (place, self.rules) {
            (Place::Fence(..), _) => Err(Miss::No),
            _ if self.literal_bytes > 0 => Err(Miss::No),
            (_, Rules::All | Rules::AllButMedia) if text.starts_with('<') => {
                recognise(text, |cursor| cursor.angled())
            }
            _ => recognise(text, |cursor| cursor.directive()),
        };
        match found {
            Err(Miss::NotYet) if !self.shows_incomplete_tag(text) => None,
            Err(_) => self.show(&text[..1], shown),
            Ok(_) if place != Place::Prose => {
                let (lookahead, scanned) = (self.code.lookahead(), 0);
                self.enter(State::InOpenSpan { lookahead, scanned }, 0)
            }
            Ok((tag, length)) => self.take_tag(tag, text, length, shown),
        }
    }

    /// Whether to show `text`, which is an incomplete tag at the end of what has arrived.
    fn shows_incomplete_tag(&self, text: &str) -> bool {
        match self.ending {
            None => false,
            Some(Ending::CutShort) => text.len() == 1 && self.tidy.has_text(),
            Some(Ending::Complete) => {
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
            Tag::SelfClosing => {}
            Tag::ThinkEnd if self.has_think_tag => {}
            Tag::ThinkEnd => return self.end_opened_thinking(text, length, shown),
            Tag::Tool(name) => self.state = State::Tool(name),
            Tag::JsonTool(name) => self.state = State::JsonTool(name, Json::Outside),
            Tag::Think if self.code.is_at_line_start() || !self.tidy.follows_space() => {
                self.state = State::Thinking
            }
            Tag::Think => match text[length..].chars().next() {
                None if self.ending != Some(Ending::Complete) => return None,
                None | Some(' ' | ',' | '.' | ')') if self.lacks_think_end => {
                    return self.show(&text[..length], shown);
                }
                None | Some(' ' | ',' | '.' | ')') => {
                    return self.enter(State::MaybeThinking { scanned: length }, 0);
                }
                Some(_) => self.state = State::Thinking,
            },
        }
        Some(length)
    }

    /// Handles a closing think tag without an opening one. Some chat templates open it themselves,
    /// so everything before it is reasoning. In mid-sentence, the tag is ordinary text.
    fn end_opened_thinking(
        &mut self,
        text: &str,
        length: usize,
        shown: &mut String,
    ) -> Option<usize> {
        let is_mention = match self.tidy.last() {
            Some('"' | '\'' | '(') => match text[length..].chars().next() {
                None if self.ending != Some(Ending::Complete) => return None,
                next => matches!(next, Some('"' | '\'' | ')')),
            },
            Some(' ') if !self.code.is_at_line_start() => match &text.as_bytes()[length..] {
                [] | [b' '] if self.ending != Some(Ending::Complete) => return None,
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
        (self.code, self.tidy, self.paths) = Default::default();
        (self.has_think_tag, self.has_retracted) = (true, true);
        Some(length)
    }

    fn scan_span(&mut self, text: &str, mut lookahead: Code, mut scanned: usize) -> Option<usize> {
        let is_closed = loop {
            if let Some(is_closed) = lookahead.span_outcome() {
                break is_closed;
            }
            match text.as_bytes().get(scanned) {
                _ if scanned == MAX_SPAN_LOOKAHEAD => break false,
                Some(byte) => lookahead.read_byte(*byte),
                None if self.ending.is_some() => {
                    lookahead.read_byte(b'\n');
                    break lookahead.span_outcome() == Some(true);
                }
                None => {
                    self.state = State::InOpenSpan { lookahead, scanned };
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

    fn maybe_thinking(&mut self, text: &str, scanned: usize) -> Option<usize> {
        match find_closing(&text[scanned..], THINK_NAMES) {
            Ok(end) => self.enter(State::Visible, scanned + end),
            Err(_) if self.ending == Some(Ending::Complete) => {
                self.lacks_think_end = true;
                self.enter(State::Visible, 0)
            }
            Err(cleared) => {
                let scanned = scanned + cleared;
                self.state = State::MaybeThinking { scanned };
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
                // JSON strings hold no line breaks, so a missing quote hides one line at most.
                (_, b'\n') | (Json::InString, b'"') => Json::Outside,
                (Json::Outside, b'"') | (Json::Escaped, _) => Json::InString,
                (Json::InString, b'\\') => Json::Escaped,
                _ => json,
            };
        }
        self.state = State::JsonTool(name, json);
        (taken > 0).then_some(taken)
    }

    fn context(&mut self, text: &str, depth: usize) -> Option<usize> {
        match recognise(text, |cursor| cursor.one_of(&[CONTEXT_BEGIN, CONTEXT_END])) {
            Ok((CONTEXT_BEGIN, length)) => self.enter(State::Context { depth: depth + 1 }, length),
            Ok((_, length)) if depth > 1 => self.enter(State::Context { depth: depth - 1 }, length),
            Ok((_, length)) => self.enter(State::Visible, length),
            Err(Miss::NotYet) => None,
            Err(Miss::No) => {
                let next = text.bytes().skip(1).position(|byte| byte == b'<');
                Some(next.map_or(text.len(), |at| at + 1))
            }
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

/// The end of the first closing tag or, as the error, how many bytes are known to hold none.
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
