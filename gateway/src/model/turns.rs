//! A request's messages, tidied into turns that any provider accepts.
//!
//! A turn depends only on the messages up to it, so a request's prefix stays the same as the
//! conversation grows, and providers' caches hit.

use std::borrow::Cow;
use std::collections::HashSet;

use super::{Image, Message, Model, Request};
use crate::transcript::{Reasoning, Reply};

/// OpenAI's limits, which are the lower ones.
const MAX_ID_CHARS: usize = 40;
const MAX_NAME_CHARS: usize = 64;
/// What the user is made to say, where a conversation would start with the assistant.
pub const OPENING: &str = "(The conversation begins.)";
const OMITTED_IMAGE: &str = "[An image is left out: this model takes none.]";

#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// User and assistant take turns, the user first, with no system message among them.
    pub alternates: bool,
    pub keeps_reasoning: bool,
}

#[derive(Debug, PartialEq)]
pub enum Turn<'a> {
    System(&'a str),
    User(Vec<Part<'a>>),
    Assistant(Answer<'a>),
    ToolResult {
        call_id: String,
        text: &'a str,
        is_error: bool,
    },
}

#[derive(Debug, PartialEq)]
pub enum Part<'a> {
    Text(Cow<'a, str>),
    Image(Image<'a>),
}

#[derive(Debug, PartialEq)]
pub struct Answer<'a> {
    pub reasoning: &'a [Reasoning],
    pub text: Cow<'a, str>,
    pub calls: Vec<Call<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct Call<'a> {
    pub id: String,
    pub name: String,
    /// Always a JSON object.
    pub arguments: Cow<'a, str>,
}

#[derive(Debug, PartialEq)]
pub struct Turns<'a>(pub Vec<Turn<'a>>);

impl<'a> Turns<'a> {
    pub fn new(model: &Model, request: &'a Request<'_>, form: Form) -> Self {
        let mut turns = Self(Vec::new());
        let mut ids = CallIds::default();
        if !request.system.trim().is_empty() {
            turns.0.push(Turn::System(request.system));
        }
        for message in &request.messages {
            match message {
                Message::System(text) if form.alternates => {
                    turns.push_user(
                        vec![Part::Text(format!("[System message]\n{text}").into())],
                        form,
                    );
                }
                Message::System(text) => turns.0.push(Turn::System(text)),
                Message::User { text, images } => {
                    let text = (!text.trim().is_empty()).then(|| Part::Text(text.as_ref().into()));
                    let images = images.iter().map(|&image| match model.takes_images {
                        true => Part::Image(image),
                        false => Part::Text(OMITTED_IMAGE.into()),
                    });
                    turns.push_user(text.into_iter().chain(images).collect(), form);
                }
                Message::Assistant(reply) => {
                    let keeps_reasoning = form.keeps_reasoning && reply.provider == model.provider;
                    let reasoning = if keeps_reasoning {
                        reply.reasoning.as_slice()
                    } else {
                        &[]
                    };
                    turns.push_answer(
                        Answer {
                            reasoning,
                            text: reply.text.as_str().into(),
                            calls: ids.calls_of(reply),
                        },
                        form,
                    );
                }
                Message::ToolResult {
                    call_id,
                    text,
                    is_error,
                } => {
                    let result = ids.answer(call_id).map(|call_id| Turn::ToolResult {
                        call_id,
                        text,
                        is_error: *is_error,
                    });
                    turns.0.extend(result);
                }
            }
        }
        turns
    }

    fn push_user(&mut self, parts: Vec<Part<'a>>, form: Form) {
        match self.0.last_mut() {
            _ if parts.is_empty() => {}
            Some(Turn::User(earlier)) if form.alternates => earlier.extend(parts),
            _ => self.0.push(Turn::User(parts)),
        }
    }

    fn push_answer(&mut self, answer: Answer<'a>, form: Form) {
        let has_text = !answer.text.trim().is_empty();
        if !has_text && answer.calls.is_empty() {
            return;
        }
        match self.0.last_mut() {
            Some(Turn::Assistant(earlier)) => {
                if has_text {
                    earlier.text.to_mut().extend(["\n\n", &answer.text]);
                }
                if !answer.reasoning.is_empty() {
                    earlier.reasoning = answer.reasoning;
                }
                earlier.calls.extend(answer.calls);
            }
            None | Some(Turn::System(_)) if form.alternates => {
                self.0.extend([
                    Turn::User(vec![Part::Text(OPENING.into())]),
                    Turn::Assistant(answer),
                ]);
            }
            _ => self.0.push(Turn::Assistant(answer)),
        }
    }
}

/// Stored call ids may repeat, or come from a provider with other rules.
#[derive(Default)]
struct CallIds<'a> {
    used: HashSet<String>,
    /// The newest reply's calls that await a result: the stored id, and the one sent.
    open: Vec<(&'a str, String)>,
}

impl<'a> CallIds<'a> {
    fn calls_of(&mut self, reply: &'a Reply) -> Vec<Call<'a>> {
        self.open.clear();
        let calls = reply.tool_calls.iter().map(|call| {
            let mut id = identifier(&call.id, MAX_ID_CHARS);
            let mut number = self.used.len();
            while !self.used.insert(id.clone()) {
                let suffix = format!("_{number}");
                id = identifier(&call.id, MAX_ID_CHARS - suffix.len()) + &suffix;
                number += 1;
            }
            self.open.push((&call.id, id.clone()));
            Call {
                id,
                name: identifier(&call.name, MAX_NAME_CHARS),
                arguments: as_object(&call.arguments),
            }
        });
        calls.collect()
    }

    fn answer(&mut self, stored: &str) -> Option<String> {
        let position = self.open.iter().position(|(id, _)| *id == stored)?;
        Some(self.open.remove(position).1)
    }
}

fn identifier(text: &str, max_chars: usize) -> String {
    let text = if text.is_empty() { "_" } else { text };
    let valid = |c: char| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    };
    text.chars().take(max_chars).map(valid).collect()
}

/// Servers parse replayed arguments, and would refuse the whole conversation over broken ones.
fn as_object(arguments: &str) -> Cow<'_, str> {
    match serde_json::from_str::<serde_json::Map<_, _>>(arguments) {
        Ok(_) => arguments.into(),
        Err(_) => serde_json::json!({ "invalid_arguments": arguments })
            .to_string()
            .into(),
    }
}
