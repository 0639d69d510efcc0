//! The keys under `gateway`.

use std::net::{IpAddr, Ipv4Addr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{MIN_HISTORY_BYTES, Secret, is_unset};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GatewayConfig {
    /// The port for WebSocket and HTTP. Default: 18789.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub port: Option<u16>,
    /// Where to listen: `loopback` (the default), `lan` (every interface) or an IP address.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub bind: Option<String>,
    /// What a client must present to connect.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub auth: AuthConfig,
    /// Where the `chat` and `call` commands connect.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub remote: RemoteConfig,
    /// Browser clients.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub control_ui: ControlUiConfig,
    /// The `chat.history` method.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub history: HistoryConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuthConfig {
    /// Which shared secret clients present. Needed only when both are set.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mode: Option<AuthMode>,
    /// The shared token.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub token: Option<Secret>,
    /// The shared password.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub password: Option<Secret>,
}

/// How clients prove who they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AuthMode {
    Token,
    Password,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RemoteConfig {
    /// The gateway's `ws://` or `wss://` address.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub url: Option<String>,
    /// The token to present there.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub token: Option<Secret>,
    /// The password to present there.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub password: Option<Secret>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ControlUiConfig {
    /// Origins of other sites whose pages may connect, such as `https://chat.example.com`, or `*`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allowed_origins: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HistoryConfig {
    /// The page size, in bytes, for a request that sets no limit of its own. Default: 8192.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = MIN_HISTORY_BYTES))]
    pub default_max_bytes: Option<u32>,
}

/// Reads `loopback`, `localhost`, `lan` or an IP address.
pub fn parse_bind(text: &str) -> Result<IpAddr, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "loopback" | "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        "lan" => Ok(Ipv4Addr::UNSPECIFIED.into()),
        address => address
            .trim_matches(['[', ']'])
            .parse()
            .map_err(|_| "must be loopback, lan or an IP address".to_owned()),
    }
}
