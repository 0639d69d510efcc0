//! The keys of an MCP server at which each user connects their own account.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Secret;
use crate::unset::is_unset;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum McpAuth {
    Oauth,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct McpOAuth {
    /// A client that you have registered with the provider. Default: the gateway registers itself.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub client_id: Option<String>,
    /// That client's secret. It needs `issuer`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub client_secret: Option<Secret>,
    /// The only provider that the server may name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub issuer: Option<String>,
    /// The address of a client metadata document, for a provider that takes those.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub client_metadata_url: Option<String>,
    /// The scopes to ask for at first, separated by spaces. Default: those that the server names.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub scope: Option<String>,
    /// Whether the server and its provider may be at private addresses. Default: false.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow_private_addresses: Option<bool>,
}

impl McpOAuth {
    pub(crate) fn fault(&self) -> Option<&'static str> {
        self.client_secret.as_ref()?;
        if self.client_id.is_none() {
            return Some("oauth.clientSecret needs oauth.clientId");
        }
        let why =
            "oauth.clientSecret needs oauth.issuer, so that the secret goes to no other provider";
        self.issuer.is_none().then_some(why)
    }
}
