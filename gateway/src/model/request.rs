//! What is asked of a model, in a form that no provider owns.

use std::borrow::Cow;

use claw_config::ThinkingLevel;

use crate::transcript::Reply;

/// It borrows from the transcript, which each model call would otherwise copy whole.
#[derive(Clone, Debug, Default)]
pub struct Request<'a> {
    pub system: &'a str,
    /// Every tool call is directly followed by its result, and the last turn is not the assistant's.
    pub messages: Vec<Message<'a>>,
    pub tools: Vec<ToolSpec>,
    pub thinking: Option<ThinkingLevel>,
    /// A cap on the answer's tokens, below the model's own.
    pub max_tokens: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message<'a> {
    /// An operator's instruction in the middle of a conversation.
    System(&'a str),
    User {
        text: Cow<'a, str>,
        images: Vec<Image<'a>>,
    },
    Assistant(Cow<'a, Reply>),
    ToolResult {
        call_id: &'a str,
        text: &'a str,
        is_error: bool,
    },
}

impl<'a> Message<'a> {
    pub fn user(text: impl Into<Cow<'a, str>>) -> Self {
        Self::User {
            text: text.into(),
            images: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Image<'a> {
    pub mime_type: &'a str,
    pub bytes: &'a [u8],
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for the arguments.
    pub parameters: serde_json::Value,
}

/// What a model reports before its reply is whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    Text(&'a str),
    /// The request is being tried again: the text so far is void.
    Restart,
}
