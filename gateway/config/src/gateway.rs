//! The keys under `gateway`.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU32;

use ipnet::{IpNet, Ipv4Net};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unset::is_unset;
use crate::{AuthConfig, HttpConfig, Secret};

pub(crate) const MIN_HISTORY_BYTES: u32 = 1024;
/// A year, with time to report on it.
const RETENTION_DAYS: u32 = 400;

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
    /// The address at which users' browsers reach the gateway, such as `https://chat.example.com`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub public_origin: Option<String>,
    /// What a client must present to connect.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub auth: AuthConfig,
    /// The addresses or ranges, such as `10.0.0.0/8`, whose forwarding headers are believed.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub trusted_proxies: Vec<String>,
    /// What one pod takes on at once.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub limits: LimitsConfig,
    /// How long records are kept.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub retention: RetentionConfig,
    /// Where the `chat` and `call` commands connect.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub remote: RemoteConfig,
    /// The HTTP APIs.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub http: HttpConfig,
    /// Browser clients.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub control_ui: ControlUiConfig,
    /// The `chat.history` method.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub history: HistoryConfig,
}

impl GatewayConfig {
    /// The setting as a browser writes it in `Origin`, with no slash at its end. `None` if it is
    /// unset, or is not an origin.
    pub fn public_origin(&self) -> Option<String> {
        let url = url::Url::parse(self.public_origin.as_deref()?.trim()).ok()?;
        let origin = url.origin().ascii_serialization();
        let is_bare = url.as_str().strip_suffix('/') == Some(&origin);
        (is_bare && matches!(url.scheme(), "http" | "https")).then_some(origin)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LimitsConfig {
    /// Authenticated connections to one pod. Default: 50000, or fewer if the pod is short of memory
    /// or open files.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub max_connections: Option<u32>,
    /// Sockets to one pod that have not passed the handshake. Default: 20000.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub max_unauthenticated_sockets: Option<u32>,
    /// Requests of one connection that are worked on at once. Further ones wait. Default: 64.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1, max = 65_536))]
    pub max_requests_in_flight: Option<u32>,
    /// Shell commands that one pod runs at once, in the foreground and the background. A named tenant
    /// gets half. Default: one for each 4 MiB of `memoryBytes`, and at most 1024.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 4))]
    pub max_commands: Option<u32>,
    /// The memory that one pod's confined commands may use together. A tenant gets three quarters.
    /// Default: half of `memoryBytes`.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 16_777_216))]
    pub command_memory_bytes: Option<u64>,
    /// The disk that one pod's copies of workspaces and temporary folders may use together. A
    /// tenant's running commands get half. Default: 8 GiB.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1_048_576))]
    pub command_disk_bytes: Option<u64>,
    /// The memory that one pod plans with. Its budgets for uploads, prompts and the like are parts of
    /// this. Default: the limit of its container or cgroup, and without one 2 GiB.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 67_108_864))]
    pub memory_bytes: Option<u64>,
}

impl LimitsConfig {
    /// The setting, or its default.
    pub fn max_connections(&self) -> usize {
        self.max_connections.unwrap_or(50_000) as usize
    }

    /// The setting, or its default.
    pub fn max_unauthenticated_sockets(&self) -> usize {
        self.max_unauthenticated_sockets.unwrap_or(20_000) as usize
    }

    /// The setting, or its default.
    pub fn max_requests_in_flight(&self) -> u32 {
        self.max_requests_in_flight.unwrap_or(64)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RetentionConfig {
    /// Audit records are deleted after this many days. Default: 400.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub audit_days: Option<NonZeroU32>,
    /// A day's counts of tokens are deleted after this many days. Default: 400.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub usage_days: Option<NonZeroU32>,
}

impl RetentionConfig {
    /// The setting, or its default.
    pub fn audit_days(&self) -> i64 {
        self.audit_days
            .map_or(RETENTION_DAYS, NonZeroU32::get)
            .into()
    }

    /// The setting, or its default.
    pub fn usage_days(&self) -> i64 {
        self.usage_days
            .map_or(RETENTION_DAYS, NonZeroU32::get)
            .into()
    }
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
    /// Origins of other sites whose pages may connect, such as `https://chat.example.com`. `*` is
    /// any site, and is refused beside a proxy login or Tailscale.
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

/// Reads an address or a range. IPv4 in its IPv6 form, `::ffff:10.0.0.0/104`, becomes IPv4.
pub(crate) fn parse_network(text: &str) -> Option<IpNet> {
    let text = text.trim();
    let single = || text.parse::<IpAddr>().ok().map(IpNet::from);
    let range = text.parse().ok().or_else(single)?;
    match (
        range.addr().to_canonical(),
        range.prefix_len().checked_sub(96),
    ) {
        (IpAddr::V4(address), Some(prefix)) => Ipv4Net::new(address, prefix).ok().map(IpNet::V4),
        _ => Some(range),
    }
}
