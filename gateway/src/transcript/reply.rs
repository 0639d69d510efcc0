//! A model's reply, independent of any provider's format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One answer of a model, raw. It is stored in transcripts, so its JSON may only gain fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reply {
    pub provider: String,
    pub model: String,
    pub text: String,
    /// Kept to hand back to the provider that wrote it. No client sees it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasoning: Vec<Reasoning>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    pub stop_reason: StopReason,
    /// `None` when the provider reported none: unknown is not zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Box<Replay>>,
}

impl Reply {
    pub fn of_text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

/// What else a provider needs to get back with its reply. No client sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Replay {
    /// The order in which the reply was written. If empty, it is reasoning, text, calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<ReplyItem>,
    /// OpenRouter's `reasoning_details`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Value>,
    /// A hash of the prompt, for a model whose reasoning is valid only after that same prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_hash: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ReplyItem {
    /// A range of the reply's text.
    Text {
        start: usize,
        end: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        phase: Option<String>,
    },
    /// The next of the reply's `reasoning`.
    Reasoning,
    /// The next of the reply's `tool_calls`.
    Call,
    /// A reasoning item of the Responses API, in the form in which it is sent back.
    Encrypted { item: Value },
    /// Written by a newer release during a rollout.
    #[serde(other)]
    Unknown,
}

/// It can gain no variant, since pods of the first release could not read one.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Reasoning {
    /// From an OpenAI-compatible server, with the name of the field that carried it.
    Plain {
        field: String,
        text: String,
    },
    /// Anthropic's thinking, which is only accepted back with its signature.
    Signed {
        text: String,
        signature: String,
    },
    Redacted {
        data: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Possibly not JSON, if what the model wrote could not be repaired.
    pub arguments: String,
    /// Gemini's `extra_content`, which holds the call's thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<Value>,
}

impl ToolCall {
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: &str) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments: arguments.to_owned(),
            extra: None,
        }
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "snake_case")]
pub enum StopReason {
    #[default]
    Stop,
    Length,
    ToolUse,
    Refusal,
    Aborted,
    Error,
}

/// Token counts. The prompt's size is `input` plus both cache counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    pub fn uncached(input: u64, output: u64) -> Self {
        Self {
            input,
            output,
            ..Self::default()
        }
    }

    pub fn counts(&self) -> [u64; 4] {
        [self.input, self.output, self.cache_read, self.cache_write]
    }

    pub fn total(&self) -> u64 {
        self.counts().into_iter().fold(0, u64::saturating_add)
    }
}

/// Between the answers of one run, which has several after steering.
pub const ANSWER_SEPARATOR: &str = "\n\n";
