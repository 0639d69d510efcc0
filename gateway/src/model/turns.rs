//! A request's messages, tidied into turns that the model accepts, whichever model wrote them.
//!
//! Images apart, a turn depends only on the messages up to it, so a request's prefix stays the same
//! as the conversation grows, and providers' caches hit.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use serde_json::Value;
use xxhash_rust::xxh3::Xxh3Default;

use super::calls::{Call, Calls};
use super::profile::{Flag, Format, Profile};
use super::{Image, Message, Model, Request, ToolSpec, images};
use crate::transcript::{Reasoning, Reply, ReplyItem};

/// What the user is made to say, where a conversation would start with the assistant.
pub const OPENING: &str = "(The conversation begins.)";

#[derive(Debug, Hash)]
pub enum Turn<'a> {
    System(&'a str),
    User(Vec<Part<'a>>),
    Assistant(Answer<'a>),
    ToolResult {
        call_id: String,
        name: String,
        text: &'a str,
        is_error: bool,
    },
}

#[derive(Debug, Hash)]
pub enum Part<'a> {
    Text(Cow<'a, str>),
    Image(Image<'a>),
}

#[derive(Debug, Hash)]
pub struct Answer<'a> {
    /// In the order written. It has some text or a call.
    pub pieces: Vec<Piece<'a>>,
    prompt_hash: Option<&'a str>,
}

#[derive(Debug, Hash)]
pub enum Piece<'a> {
    Text {
        text: Cow<'a, str>,
        phase: Option<&'a str>,
    },
    Call(Call<'a>),
    Reasoning(&'a Reasoning),
    Encrypted(&'a Value),
    Details(&'a [Value]),
}

impl<'a> Piece<'a> {
    fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text {
            text: text.into(),
            phase: None,
        }
    }

    fn is_reasoning(&self) -> bool {
        !matches!(self, Self::Text { .. } | Self::Call(_))
    }
}

pub struct Turns<'a>(pub Vec<Turn<'a>>);

struct Builder<'a, 'm> {
    model: &'m Model,
    profile: &'m Profile,
    alternates: bool,
    keeps_reasoning: bool,
    calls_as_text: bool,
    calls: Calls<'a>,
    turns: Vec<Turn<'a>>,
}

impl<'a> Turns<'a> {
    pub fn new(model: &Model, profile: &Profile, request: &'a Request<'a>) -> Self {
        let mut builder = Builder {
            model,
            profile,
            alternates: request.alternates
                || profile.has(Flag::Alternates)
                || profile.has(Flag::NoSystemRole),
            keeps_reasoning: !profile.has(Flag::CallsAsText)
                && !profile.has(Flag::NoEarlierReasoning),
            calls_as_text: profile.has(Flag::NoTools) || profile.has(Flag::CallsAsText),
            calls: Calls::new(profile.has(Flag::NineCharacterIds)),
            turns: Vec::with_capacity(request.messages.len() + 1),
        };
        let all_images = request.messages.iter().flat_map(|message| match message {
            Message::User { images, .. } => images.as_slice(),
            _ => &[],
        });
        let mut omissions = images::omissions(all_images.rev(), profile);
        if !request.system.trim().is_empty() {
            builder.system(request.system);
        }
        for message in &request.messages {
            match message {
                Message::System(text) => builder.system(text),
                Message::User { text, images } => {
                    let text = (!text.trim().is_empty()).then(|| Part::Text(text.as_ref().into()));
                    let images = images.iter().map(|&image| match omissions.pop().flatten() {
                        Some(note) => Part::Text(note.into()),
                        None => Part::Image(image),
                    });
                    builder.user(text.into_iter().chain(images).collect());
                }
                Message::Assistant(reply) => builder.answer(reply),
                Message::ToolResult {
                    call_id,
                    text,
                    is_error,
                } => builder.result(call_id, text, *is_error),
            }
        }
        Self(builder.turns)
    }

    /// Leaves out the reasoning that was written after another prompt than the one now before it, as
    /// after a compaction or with other tools. Returns the hash of the whole prompt.
    pub fn drop_unbound_reasoning(&mut self, tools: &[ToolSpec]) -> String {
        let mut hasher = Xxh3Default::new();
        let spell = |hasher: &Xxh3Default| format!("{:016x}", hasher.finish());
        tools.hash(&mut hasher);
        for turn in &mut self.0 {
            if let Turn::Assistant(answer) = turn
                && answer.prompt_hash != Some(&spell(&hasher))
            {
                answer.pieces.retain(|piece| !piece.is_reasoning());
            }
            turn.hash(&mut hasher);
        }
        spell(&hasher)
    }
}

impl<'a> Builder<'a, '_> {
    fn system(&mut self, text: &'a str) {
        if self.profile.has(Flag::NoSystemRole) || (self.alternates && !self.turns.is_empty()) {
            self.user(vec![Part::Text(format!("[System message]\n{text}").into())]);
        } else {
            self.turns.push(Turn::System(text));
        }
    }

    fn user(&mut self, parts: Vec<Part<'a>>) {
        match self.turns.last_mut() {
            _ if parts.is_empty() => {}
            Some(Turn::User(earlier)) if self.alternates => earlier.extend(parts),
            _ => self.turns.push(Turn::User(parts)),
        }
    }

    fn result(&mut self, stored_id: &str, text: &'a str, is_error: bool) {
        let Some((call_id, name)) = self.calls.answer(stored_id) else {
            return;
        };
        if self.calls_as_text {
            self.user(vec![Part::Text(
                format!("[Result of the tool {name}]\n{text}").into(),
            )]);
        } else {
            self.turns.push(Turn::ToolResult {
                call_id,
                name,
                text,
                is_error,
            });
        }
    }

    fn answer(&mut self, reply: &'a Reply) {
        let mut pieces = self.pieces_of(reply);
        // Reasoning that led to nothing is refused.
        while pieces.pop_if(|last| last.is_reasoning()).is_some() {}
        if pieces.is_empty() {
            return;
        }
        let mut answer = Answer {
            pieces,
            prompt_hash: reply
                .replay
                .as_ref()
                .and_then(|it| it.prompt_hash.as_deref()),
        };
        match self.turns.last_mut() {
            // The Responses API wants each reasoning item directly before the item that it led to.
            Some(Turn::Assistant(earlier)) if self.profile.format() != Format::Responses => {
                let leading = answer
                    .pieces
                    .iter()
                    .take_while(|it| it.is_reasoning())
                    .count();
                if leading > 0 {
                    earlier.pieces.retain(|piece| !piece.is_reasoning());
                    earlier.pieces.splice(..0, answer.pieces.drain(..leading));
                    earlier.prompt_hash = answer.prompt_hash;
                }
                earlier.pieces.append(&mut answer.pieces);
            }
            None | Some(Turn::System(_)) if self.alternates => {
                let opening = Turn::User(vec![Part::Text(OPENING.into())]);
                self.turns.extend([opening, Turn::Assistant(answer)]);
            }
            _ => self.turns.push(Turn::Assistant(answer)),
        }
    }

    fn pieces_of(&mut self, reply: &'a Reply) -> Vec<Piece<'a>> {
        let is_own = self.keeps_reasoning && reply.provider == self.model.provider;
        let is_same_model = is_own && reply.model == self.model.id;
        let mut reasoning =
            reply
                .reasoning
                .iter()
                .filter(|_| is_own)
                .map(|reasoning| match reasoning {
                    Reasoning::Plain { text, .. } if self.profile.has(Flag::ReasoningAsText) => {
                        Piece::text(format!("<thinking>\n{text}\n</thinking>"))
                    }
                    _ => Piece::Reasoning(reasoning),
                });
        let mut calls = reply
            .tool_calls
            .iter()
            .map(|call| match self.calls.open(call, is_own) {
                Call {
                    name, arguments, ..
                } if self.calls_as_text => {
                    Piece::text(format!("[Called the tool {name} with {arguments}]"))
                }
                call => Piece::Call(call),
            });
        let (order, details) = match &reply.replay {
            Some(replay) => (replay.order.as_slice(), replay.details.as_slice()),
            None => Default::default(),
        };
        let mut pieces = Vec::new();
        if is_same_model && !details.is_empty() {
            pieces.push(Piece::Details(details));
        }
        if order.is_empty() {
            pieces.extend(reasoning.by_ref().chain([Piece::text(&reply.text)]));
        }
        pieces.extend(order.iter().filter_map(|item| match item {
            ReplyItem::Text { start, end, phase } => Some(Piece::Text {
                text: reply.text.get(*start..*end)?.into(),
                phase: phase.as_deref().filter(|_| is_own),
            }),
            ReplyItem::Reasoning => reasoning.next(),
            ReplyItem::Call => calls.next(),
            ReplyItem::Encrypted { item } => is_same_model.then_some(Piece::Encrypted(item)),
            ReplyItem::Unknown => None,
        }));
        pieces.extend(calls);
        pieces.retain(|piece| !matches!(piece, Piece::Text { text, .. } if text.trim().is_empty()));
        pieces
    }
}
