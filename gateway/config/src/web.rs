//! The keys under `tools.web`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ConfigError;
use crate::unset::is_unset;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WebConfig {
    /// The `web_fetch` tool. It is off until an `allow` or `alsoAllow` rule names it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub fetch: WebFetchConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WebFetchConfig {
    /// False turns the tool off, whatever allows it. True does not turn it on.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub enabled: Option<bool>,
    /// The characters of a page that a call gets unless it asks for another number. Default: 20000.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub max_chars: Option<u32>,
    /// The most characters that any call gets. Default: 20000, or `maxChars` if that is more.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub max_chars_cap: Option<u32>,
    /// The bytes of a response that are read, after unpacking. Default: 750000. More than 10000000
    /// counts as that.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub max_response_bytes: Option<u32>,
    /// How many seconds a call may take. Default: 30.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u32>,
    /// How many redirects are followed. Default: 3.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_redirects: Option<u32>,
    /// The `User-Agent` header. Default: `claw-gateway/VERSION`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub user_agent: Option<String>,
}

impl WebConfig {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        match &self.fetch.user_agent {
            Some(text) if text.trim().contains(char::is_control) => Err(ConfigError::new(
                &["tools", "web", "fetch", "userAgent"],
                "must be one line of text",
            )),
            _ => Ok(()),
        }
    }
}
