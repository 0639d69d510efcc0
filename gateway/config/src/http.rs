//! The keys under `gateway.http`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unset::is_unset;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HttpConfig {
    /// Which APIs are served.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub endpoints: EndpointsConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EndpointsConfig {
    /// The OpenAI-compatible `/v1/chat/completions` and `/v1/models`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub chat_completions: EndpointConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EndpointConfig {
    /// Whether it is served. Default: false.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub enabled: Option<bool>,
}
