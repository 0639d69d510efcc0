//! What is asked of a model, in a form that no provider owns.

use std::borrow::Cow;

use claw_config::ThinkingLevel;

use crate::transcript::Reply;

pub const BYTES_PER_TOKEN: usize = 4;
pub const TOKENS_PER_MESSAGE: u64 = 4;
pub const TOKENS_PER_IMAGE: u64 = 1000;

pub fn text_tokens(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

pub fn reply_tokens(reply: &Reply) -> u64 {
    let calls = reply.tool_calls.iter();
    let calls = calls.map(|call| text_tokens(&call.arguments) + TOKENS_PER_MESSAGE);
    text_tokens(&reply.text) + calls.sum::<u64>()
}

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

impl Request<'_> {
    pub fn estimated_tokens(&self) -> u64 {
        let tools = self.tools.iter().map(ToolSpec::estimated_tokens);
        let messages = self.messages.iter().map(Message::estimated_tokens);
        text_tokens(self.system) + tools.chain(messages).sum::<u64>()
    }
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

    fn estimated_tokens(&self) -> u64 {
        let content = match self {
            Self::System(text) | Self::ToolResult { text, .. } => text_tokens(text),
            Self::User { text, images } => {
                text_tokens(text) + images.len() as u64 * TOKENS_PER_IMAGE
            }
            Self::Assistant(reply) => reply_tokens(reply),
        };
        content + TOKENS_PER_MESSAGE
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

impl ToolSpec {
    pub fn estimated_tokens(&self) -> u64 {
        let texts = [&self.name, &self.description, &self.parameters.to_string()];
        texts.into_iter().map(|text| text_tokens(text)).sum()
    }
}

/// What a model reports before its reply is whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    Text(&'a str),
    /// The request is being tried again: the text so far is void.
    Restart,
}
