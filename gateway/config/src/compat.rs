//! The keys under a model's `compat`, which are OpenClaw's.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unset::is_unset;

/// What a model's server accepts. Each key overrides what the gateway assumes for that model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Compat {
    /// Whether the model is offered tools.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub supports_tools: Option<bool>,
    /// Whether `stream_options` is sent, to ask for token counts.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub supports_usage_in_streaming: Option<bool>,
    /// Whether the thinking level is sent as an effort.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub supports_reasoning_effort: Option<bool>,
    /// The efforts that the server takes. A level gets the nearest of them.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub supported_reasoning_efforts: Vec<String>,
    /// The effort to send for a thinking level.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub reasoning_effort_map: BTreeMap<String, String>,
    /// How chat completions are told the thinking level.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub thinking_format: Option<ThinkingFormat>,
    /// The name of the cap on an answer's tokens in chat completions.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_tokens_field: Option<MaxTokensField>,
    /// Whether the Responses API is sent `store: false`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub supports_store: Option<bool>,
    /// Whether the Responses API's tools are sent `strict: false`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub supports_strict_mode: Option<bool>,
    /// Whether the Responses API takes the system prompt as `instructions`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub supports_instructions: Option<bool>,
    /// Whether a tool's result carries the tool's name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub requires_tool_result_name: Option<bool>,
    /// Whether an assistant message is put between a tool's result and a user message.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub requires_assistant_after_tool_result: Option<bool>,
    /// Whether call ids are nine letters or digits.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub requires_mistral_tool_ids: Option<bool>,
    /// Whether earlier reasoning goes back within the answer's text.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub requires_thinking_as_text: Option<bool>,
    /// Whether every assistant message carries `reasoning_content`, even if empty.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub requires_reasoning_content_on_assistant_messages: Option<bool>,
    /// Whether messages must be plain strings, which leaves images out.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub requires_string_content: Option<bool>,
    /// Whether messages may hold only `role` and `content`, which turns earlier calls into text.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub strict_message_keys: Option<bool>,
    /// If set, such as to `gemini` or `llamacpp`, tools' schemas keep only the basic keywords.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tool_schema_profile: Option<String>,
    /// Keywords to take out of tools' schemas.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub unsupported_tool_schema_keywords: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ThinkingFormat {
    #[default]
    Openai,
    Openrouter,
    Deepseek,
    Together,
    Qwen,
    QwenChatTemplate,
    Zai,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    MaxTokens,
    MaxCompletionTokens,
}
