//! The keys under `models`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Secret, is_unset};

/// The built-in stand-in for a model.
pub const ECHO_MODEL: &str = "echo";

/// The provider of the model that `--model-url` names.
pub const FLAG_PROVIDER: &str = "custom";

/// Providers that work without an entry under `models.providers`.
pub const BUILT_IN_PROVIDERS: [&str; 2] = ["openai", "anthropic"];

pub fn is_built_in_provider(name: &str) -> bool {
    BUILT_IN_PROVIDERS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelsConfig {
    /// Model servers, by the name that references use: `NAME/MODEL`. `openai` and `anthropic` need
    /// no entry when `OPENAI_API_KEY` or `ANTHROPIC_API_KEY` is set.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub providers: BTreeMap<String, ProviderConfig>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProviderConfig {
    /// `openai-completions` or `anthropic-messages`. Default: the first, except for the provider
    /// `anthropic`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub api: Option<String>,
    /// The API's address, such as `http://127.0.0.1:8080/v1`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub base_url: Option<String>,
    /// The API key.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub api_key: Option<Secret>,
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
    /// The tokens that a prompt and its answer may hold together. Default: 128000, or 200000 with
    /// `anthropic-messages`.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub context_window: Option<u64>,
    /// The most tokens in one answer. Default: the server's limit, or 8192 with
    /// `anthropic-messages`.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub max_tokens: Option<u64>,
    /// What the model takes: `[text]` or `[text, image]`. Default: text, and images too for the
    /// providers `openai` and `anthropic`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub input: Vec<String>,
    /// Whether the model takes a thinking level. Default: false, except for the ids of the
    /// reasoning models of OpenAI and Anthropic.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub reasoning: Option<bool>,
}

/// A provider's wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenAiCompletions,
    AnthropicMessages,
}

impl ProviderConfig {
    /// Fills in a built-in provider's key and URL, from its variables or its usual address.
    pub fn complete(
        &mut self,
        name: &str,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<(), String> {
        // An empty variable, as a template leaves it, counts as none.
        self.api_key.take_if(|key| key.expose().trim().is_empty());
        if !is_built_in_provider(name) {
            return Ok(());
        }
        let prefix = name.to_ascii_uppercase();
        let variable =
            |suffix| env(&format!("{prefix}_{suffix}")).filter(|it| !it.trim().is_empty());
        self.api_key = self
            .api_key
            .take()
            .or_else(|| variable("API_KEY").map(Secret::from));
        self.base_url = self.base_url.take().or_else(|| variable("BASE_URL"));
        if self.base_url.is_none() {
            if self.api_key.is_none() && self.headers.is_empty() {
                return Err(format!("{prefix}_API_KEY is not set"));
            }
            let url = if prefix == "OPENAI" {
                "https://api.openai.com/v1"
            } else {
                "https://api.anthropic.com"
            };
            self.base_url = Some(url.to_owned());
        }
        Ok(())
    }

    /// The wire format of the provider called `name`, or why it cannot be used.
    pub fn usable_api(&self, name: &str) -> Result<Api, String> {
        let name = name.to_ascii_lowercase();
        let api = self
            .api
            .as_deref()
            .map(|api| api.trim().to_ascii_lowercase());
        let api = match api.as_deref() {
            Some("anthropic-messages") => Api::AnthropicMessages,
            None if name == "anthropic" => Api::AnthropicMessages,
            None | Some("openai-completions") => Api::OpenAiCompletions,
            Some(other) => {
                return Err(format!(
                    "its api, {other:?}, is neither openai-completions nor anthropic-messages"
                ));
            }
        };
        if self.base_url.is_none() && !BUILT_IN_PROVIDERS.contains(&name.as_str()) {
            return Err("it has no baseUrl".to_owned());
        }
        Ok(api)
    }
}

impl ModelsConfig {
    /// Splits `provider/id` into the provider's name and the id. A bare id, which may itself hold
    /// slashes, belongs to the one provider that lists it, or else to the only provider.
    pub fn resolve<'a>(&'a self, reference: &'a str) -> Result<(&'a str, &'a str), String> {
        let reference = reference.trim();
        let configured = || self.providers.keys().map(String::as_str);
        if let Some((prefix, id)) = reference.split_once('/')
            && let Some(name) = configured()
                .chain(BUILT_IN_PROVIDERS)
                .find(|name| name.eq_ignore_ascii_case(prefix))
        {
            return match id {
                "" => Err(format!("{reference:?} lacks the model's id")),
                _ => Ok((name, id)),
            };
        }
        let lists_it = |name: &&str| {
            self.providers[*name]
                .models
                .iter()
                .any(|model| model.id == reference)
        };
        let listing: Vec<&str> = configured().filter(lists_it).collect();
        match (listing.as_slice(), reference.split_once('/')) {
            ([name], _) => Ok((name, reference)),
            ([first, second, ..], _) => Err(format!(
                "both {first:?} and {second:?} have a model {reference:?}: write PROVIDER/MODEL"
            )),
            ([], None | Some((ECHO_MODEL, ECHO_MODEL)))
                if reference.rsplit('/').next() == Some(ECHO_MODEL) =>
            {
                Ok((ECHO_MODEL, ECHO_MODEL))
            }
            ([], Some((prefix, _))) => Err(format!(
                "there is no provider {prefix:?} under models.providers"
            )),
            ([], None) => match configured().next() {
                Some(only) if self.providers.len() == 1 && !reference.is_empty() => {
                    Ok((only, reference))
                }
                _ => Err(format!(
                    "no provider lists a model {reference:?}: write PROVIDER/MODEL"
                )),
            },
        }
    }
}
