//! A request to a model, independent of any provider's format.

use std::borrow::Cow;

use claw_config::ThinkingLevel;

use super::Schema;
use crate::domain::Generation;
use crate::transcript::Reply;

pub const BYTES_PER_TOKEN: usize = 4;
pub const TOKENS_PER_MESSAGE: u64 = 4;
pub const TOKENS_PER_IMAGE: u64 = 1000;

pub fn text_tokens(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

pub fn reply_tokens(reply: &Reply, count: fn(&str) -> u64) -> u64 {
    let calls = reply.tool_calls.iter();
    let calls = calls.map(|call| count(&call.arguments) + TOKENS_PER_MESSAGE);
    count(&reply.text) + calls.sum::<u64>()
}

/// It borrows from the transcript, so that a model call does not copy the conversation.
#[derive(Clone, Debug, Default)]
pub struct Request<'a> {
    pub system: &'a str,
    /// Every tool call is directly followed by its result, and the last turn is not the assistant's.
    pub messages: Vec<Message<'a>>,
    pub tools: Vec<ToolSpec>,
    pub thinking: Option<ThinkingLevel>,
    /// A limit on the answer's tokens, below the model's own.
    pub max_tokens: Option<u64>,
    /// Some of `tools` are an API client's, and so must not be left out.
    pub has_client_tools: bool,
    pub generation: Option<&'a Generation>,
    /// The row id of the session that asks.
    pub session: i64,
    /// Merges turns so that user and assistant alternate, even for a model not known to need that.
    pub alternates: bool,
}

impl Request<'_> {
    pub fn estimated_tokens(&self) -> u64 {
        self.tokens(text_tokens)
    }

    /// A slower estimate, which is rarely too low for numbers, code or non-Latin scripts.
    pub fn closely_estimated_tokens(&self) -> u64 {
        self.tokens(|text| {
            let quarters = text.chars().map(|c| match c {
                'a'..='z' | 'A'..='Z' | ' ' => 1,
                '0'..='9' | '\u{800}'.. => 4,
                _ => 2,
            });
            quarters.sum::<u64>().div_ceil(4)
        })
    }

    fn tokens(&self, count: fn(&str) -> u64) -> u64 {
        let tools = self.tools.iter().map(|tool| tool.tokens(count));
        let messages = self.messages.iter().map(|message| message.tokens(count));
        count(self.system) + tools.chain(messages).sum::<u64>()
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

    fn tokens(&self, count: fn(&str) -> u64) -> u64 {
        let content = match self {
            Self::System(text) | Self::ToolResult { text, .. } => count(text),
            Self::User { text, images } => count(text) + images.len() as u64 * TOKENS_PER_IMAGE,
            Self::Assistant(reply) => reply_tokens(reply, count),
        };
        content + TOKENS_PER_MESSAGE
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Image<'a> {
    pub mime_type: &'a str,
    pub bytes: &'a [u8],
}

#[derive(Clone, Debug, Hash)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Schema,
    /// It is an MCP server's, and may be left out where a provider refuses it.
    pub is_external: bool,
}

impl ToolSpec {
    pub fn estimated_tokens(&self) -> u64 {
        self.tokens(text_tokens)
    }

    fn tokens(&self, count: fn(&str) -> u64) -> u64 {
        let texts = [&self.name, &self.description, self.parameters.json()];
        texts.into_iter().map(count).sum()
    }
}

pub(super) type OnProgress<'a> = &'a mut (dyn FnMut(Progress<'_>) + Send);

/// What a model reports before its reply is complete.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    Text(&'a str),
    /// The request is being sent again, so the text so far must be discarded.
    Restart,
}
