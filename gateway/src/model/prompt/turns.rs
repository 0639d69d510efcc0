//! Converts a request's messages to turns that the model accepts, whichever model wrote them.
//!
//! Except for images, a turn depends only on the messages before it. A request's prefix therefore
//! stays the same as the conversation grows, which providers' caches need.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use serde_json::Value;
use xxhash_rust::xxh3::Xxh3Default;

use super::calls::{Call, Calls};
use super::images;
use crate::model::capabilities::profile::{Flag, Format, Profile};
use crate::model::{Image, Message, Request, ToolSpec};
use crate::transcript::{Reasoning, Reply, ReplyItem};

/// A user message that is inserted where a conversation would start with the assistant.
pub const OPENING: &str = "(The conversation begins.)";

#[derive(Debug, Hash)]
pub enum Turn<'a> {
    System(&'a str),
    User(Vec<UserPart<'a>>),
    Assistant(Answer<'a>),
    ToolResult {
        call_id: String,
        name: String,
        text: &'a str,
        is_error: bool,
    },
}

#[derive(Debug, Hash)]
pub enum UserPart<'a> {
    Text(Cow<'a, str>),
    Image(Image<'a>),
}

#[derive(Debug, Hash)]
pub struct Answer<'a> {
    /// In the order written. It has some text or a call.
    pub parts: Vec<AnswerPart<'a>>,
    prompt_hash: Option<&'a str>,
}

#[derive(Debug, Hash)]
pub enum AnswerPart<'a> {
    Text {
        text: Cow<'a, str>,
        phase: Option<&'a str>,
    },
    Call(Call<'a>),
    Reasoning(&'a Reasoning),
    Encrypted(&'a Value),
    Details(&'a [Value]),
}

impl<'a> AnswerPart<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text {
            text: text.into(),
            phase: None,
        }
    }

    fn is_reasoning(&self) -> bool {
        !matches!(self, Self::Text { .. } | Self::Call(_))
    }
}

struct Builder<'a, 'm> {
    profile: &'m Profile,
    alternates: bool,
    keeps_reasoning: bool,
    calls_as_text: bool,
    calls: Calls<'a>,
    turns: Vec<Turn<'a>>,
}

pub fn build<'a>(profile: &Profile, request: &'a Request<'a>) -> Vec<Turn<'a>> {
    let mut builder = Builder {
        profile,
        alternates: request.alternates
            || profile.has(Flag::Alternates)
            || profile.has(Flag::NoSystemRole),
        keeps_reasoning: !profile.has(Flag::CallsAsText) && !profile.has(Flag::NoEarlierReasoning),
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
                let text = (!text.trim().is_empty()).then(|| UserPart::Text(text.as_ref().into()));
                let images = images.iter().map(|&image| match omissions.pop().flatten() {
                    Some(note) => UserPart::Text(note.into()),
                    None => UserPart::Image(image),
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
    builder.turns
}

/// Drops reasoning whose prompt has changed since it was written, as after a compaction or with
/// other tools. Returns the hash of the whole prompt.
pub fn drop_stale_reasoning(turns: &mut [Turn<'_>], tools: &[ToolSpec]) -> String {
    let mut hasher = Xxh3Default::new();
    let spell = |hasher: &Xxh3Default| format!("{:016x}", hasher.finish());
    tools.hash(&mut hasher);
    for turn in turns {
        if let Turn::Assistant(answer) = turn
            && answer.prompt_hash != Some(&spell(&hasher))
        {
            answer.parts.retain(|part| !part.is_reasoning());
        }
        turn.hash(&mut hasher);
    }
    spell(&hasher)
}

impl<'a> Builder<'a, '_> {
    fn system(&mut self, text: &'a str) {
        if self.profile.has(Flag::NoSystemRole) || (self.alternates && !self.turns.is_empty()) {
            self.user(vec![UserPart::Text(
                format!("[System message]\n{text}").into(),
            )]);
        } else {
            self.turns.push(Turn::System(text));
        }
    }

    fn user(&mut self, parts: Vec<UserPart<'a>>) {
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
            let text = format!("[Result of the tool {name}]\n{text}");
            self.user(vec![UserPart::Text(text.into())]);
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
        let mut parts = self.parts_of(reply);
        // Providers refuse reasoning that is followed by no text or call.
        while parts.pop_if(|last| last.is_reasoning()).is_some() {}
        if parts.is_empty() {
            return;
        }
        let replay = reply.replay.as_ref();
        let mut answer = Answer {
            parts,
            prompt_hash: replay.and_then(|it| it.prompt_hash.as_deref()),
        };
        match self.turns.last_mut() {
            // The Responses API wants each reasoning item directly before the item that it led to.
            Some(Turn::Assistant(earlier)) if self.profile.format() != Format::Responses => {
                let parts = answer.parts.iter();
                let leading = parts.take_while(|it| it.is_reasoning()).count();
                if leading > 0 {
                    earlier.parts.retain(|part| !part.is_reasoning());
                    earlier.parts.splice(..0, answer.parts.drain(..leading));
                    earlier.prompt_hash = answer.prompt_hash;
                }
                earlier.parts.append(&mut answer.parts);
            }
            None | Some(Turn::System(_)) if self.alternates => {
                let opening = Turn::User(vec![UserPart::Text(OPENING.into())]);
                self.turns.extend([opening, Turn::Assistant(answer)]);
            }
            _ => self.turns.push(Turn::Assistant(answer)),
        }
    }

    fn parts_of(&mut self, reply: &'a Reply) -> Vec<AnswerPart<'a>> {
        let is_own = self.keeps_reasoning && reply.provider == self.profile.provider;
        let is_same_model = is_own && reply.model == self.profile.id;
        let kept_reasoning = reply.reasoning.iter().filter(|_| is_own);
        let mut reasoning = kept_reasoning.map(|reasoning| match reasoning {
            Reasoning::Plain { text, .. } if self.profile.has(Flag::ReasoningAsText) => {
                AnswerPart::text(format!("<thinking>\n{text}\n</thinking>"))
            }
            _ => AnswerPart::Reasoning(reasoning),
        });
        let mut calls = reply.tool_calls.iter().map(|call| {
            let call = self.calls.open(call, is_own);
            let (name, arguments) = (&call.name, &call.arguments);
            match self.calls_as_text {
                true => AnswerPart::text(format!("[Called the tool {name} with {arguments}]")),
                false => AnswerPart::Call(call),
            }
        });
        let (order, details) = match &reply.replay {
            Some(replay) => (replay.order.as_slice(), replay.details.as_slice()),
            None => Default::default(),
        };
        let mut parts = Vec::new();
        if is_same_model && !details.is_empty() {
            parts.push(AnswerPart::Details(details));
        }
        if order.is_empty() {
            parts.extend(reasoning.by_ref().chain([AnswerPart::text(&reply.text)]));
        }
        parts.extend(order.iter().filter_map(|item| match item {
            ReplyItem::Text { start, end, phase } => Some(AnswerPart::Text {
                text: reply.text.get(*start..*end)?.into(),
                phase: phase.as_deref().filter(|_| is_own),
            }),
            ReplyItem::Reasoning => reasoning.next(),
            ReplyItem::Call => calls.next(),
            ReplyItem::Encrypted { item } => is_same_model.then_some(AnswerPart::Encrypted(item)),
            ReplyItem::Unknown => None,
        }));
        parts.extend(calls);
        parts.retain(
            |part| !matches!(part, AnswerPart::Text { text, .. } if text.trim().is_empty()),
        );
        parts
    }
}
