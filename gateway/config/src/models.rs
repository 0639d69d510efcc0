//! The keys under `models`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unset::is_unset;
use crate::{Compat, Secret};

/// The name of the built-in model, which echoes its input.
pub const ECHO_MODEL: &str = "echo";

/// The provider of the model that `--model-url` names.
pub const FLAG_PROVIDER: &str = "custom";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelsConfig {
    /// Model servers, by the name that references use: `NAME/MODEL`. A built-in provider, such as
    /// `openai`, `anthropic`, `google` or `openrouter`, needs only its key's variable and no entry.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub providers: BTreeMap<String, ProviderConfig>,
    /// A key of the file that seems to name a model, and is not read.
    #[serde(skip)]
    pub unread_model_key: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProviderConfig {
    /// `openai-completions`, `openai-responses`, `azure-openai-responses`, `anthropic-messages`,
    /// `google-generative-ai` or `ollama`. Default: a built-in provider's own, or else the first.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub api: Option<String>,
    /// The API's address, such as `http://127.0.0.1:8080/v1`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub base_url: Option<String>,
    /// The API key.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub api_key: Option<Secret>,
    /// Sends the key as `Authorization: Bearer`, also where the API has a header of its own.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub auth_header: Option<bool>,
    /// Headers to add to every request.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub headers: BTreeMap<String, Secret>,
    /// How many seconds the server may stay silent, before its answer or within it. Default: 120,
    /// or 600 for an `http://` address.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u32>,
    /// The server's models.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub models: Vec<ModelConfig>,
    /// Why its address or credentials could not be read from the file.
    #[serde(skip)]
    pub unavailable: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelConfig {
    /// The id that the server knows the model by.
    pub id: String,
    /// The name that clients show. Default: the id.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub name: Option<String>,
    /// The model's API, if it is not its provider's.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub api: Option<String>,
    /// The tokens that a prompt and its answer may hold together, unless the server tells a smaller
    /// number. Default: what the server tells, or else 128000, or 200000 for Claude.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub context_window: Option<u64>,
    /// The most tokens in one answer. Default: the server's limit. Claude gets room for an answer
    /// and its thinking.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub max_tokens: Option<u64>,
    /// What the model takes: `[text]` or `[text, image]`. Default: what the server tells, or what is
    /// known of the provider, or else text.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub input: Vec<String>,
    /// Whether the model takes a thinking level. Default: what the server tells, or what is known
    /// of the model's id, or else false.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub reasoning: Option<bool>,
    /// The price of a million tokens, in the same currency for all models. Default: unknown.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cost: ModelCost,
    /// What the server accepts, where that differs from what the gateway assumes.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub compat: Compat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelCost {
    /// For the prompt, apart from what is read from or written to the provider's cache.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub input: Option<f64>,
    /// For the answer and its reasoning.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub output: Option<f64>,
    /// For the part of the prompt that is read from the cache. Default: `input`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cache_read: Option<f64>,
    /// For the part of the prompt that is written to the cache. Default: `input`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cache_write: Option<f64>,
}
