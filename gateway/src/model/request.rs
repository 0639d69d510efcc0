//! What is asked of a model, in a form that no provider owns.

use claw_config::ThinkingLevel;

use crate::transcript::Reply;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub system: String,
    /// Every tool call is directly followed by its result, and the last turn is not the assistant's.
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    pub thinking: Option<ThinkingLevel>,
    /// A cap on the answer's tokens, below the model's own.
    pub max_tokens: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// An operator's instruction in the middle of a conversation.
    System(String),
    User {
        text: String,
        images: Vec<Image>,
    },
    Assistant(Reply),
    ToolResult {
        call_id: String,
        text: String,
        is_error: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub mime_type: String,
    pub bytes: Vec<u8>,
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
