//! The top level of the settings, and its small sections.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::gateway::{MIN_HISTORY_BYTES, parse_bind, parse_network};
use crate::unset::is_unset;
use crate::{
    Agent, AgentsConfig, GatewayConfig, McpConfig, ModelsConfig, Secret, TenantsConfig, ToolsConfig,
};

/// The entry of `env.vars` by which the operator tells which settings a pod runs.
pub const SETTINGS_ID_VARIABLE: &str = "CLAW_SETTINGS_ID";
const DEFAULT_HISTORY_BYTES: u32 = 8192;

/// The gateway's settings. `${VAR}` in a string is replaced by that environment variable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Config {
    /// Where the gateway listens, and who may connect.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub gateway: GatewayConfig,
    /// How sessions are named, and how long they are kept.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub session: SessionConfig,
    /// How incoming messages are handled.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub messages: MessagesConfig,
    /// Chat services in which the agent answers.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub channels: crate::ChannelsConfig,
    /// The models that agents can use.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub models: ModelsConfig,
    /// The agents that answer. With none, there is one, `main`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub agents: AgentsConfig,
    /// What each tenant may use.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tenants: TenantsConfig,
    /// Which tools agents have.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tools: ToolsConfig,
    /// Servers that add tools, over the Model Context Protocol.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mcp: McpConfig,
    /// Jobs that users schedule.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cron: crate::CronConfig,
    /// Runs that other systems start over HTTP.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub hooks: crate::HooksConfig,
    /// Variables that the settings bring along.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub env: EnvConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EnvConfig {
    /// Values for `${VAR}` and for providers' keys, where the environment has none. Commands and
    /// MCP servers do not get them.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub vars: BTreeMap<String, Secret>,
}

impl EnvConfig {
    /// The variable `name`, from the process's environment `env` or else from the settings.
    pub fn get(&self, name: &str, env: &dyn Fn(&str) -> Option<String>) -> Option<String> {
        let own = || self.vars.get(name).map(|value| value.expose().to_owned());
        match env(name) {
            Some(blank) if blank.trim().is_empty() => own().or(Some(blank)),
            set => set.or_else(own),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionConfig {
    /// The name of each agent's main session. Default: `main`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub main_key: Option<String>,
    /// Deletes a session, with its transcript, once it has not changed for this many seconds.
    /// Default: sessions are kept for ever.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub delete_after_idle_seconds: Option<NonZeroU32>,
    /// Deletes a one-off session, which no list shows, once it has not changed for this many seconds.
    /// Default: 86400.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub delete_one_off_after_seconds: Option<NonZeroU32>,
}

impl SessionConfig {
    pub fn one_off_seconds(&self) -> u32 {
        self.delete_one_off_after_seconds
            .map_or(86_400, NonZeroU32::get)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MessagesConfig {
    /// Messages that arrive while their session is busy.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub queue: QueueConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QueueConfig {
    /// `followup` (the default) answers each in turn, `interrupt` aborts the active run, `steer`
    /// joins it, and `collect` answers all that waited in one turn.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mode: Option<QueueMode>,
}

/// What happens to a message that arrives while its session is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum QueueMode {
    #[default]
    Followup,
    Interrupt,
    Steer,
    Collect,
}

impl Config {
    /// Every agent, the default one first. Never empty.
    pub fn agents(&self) -> Vec<Agent> {
        self.agents.resolved()
    }

    /// The settings that a pod reads only at its start, each with its key. They size the pod or bind its port.
    pub fn read_at_start(&self) -> [(&'static str, serde_json::Value); 9] {
        use serde_json::json;
        let (gateway, limits) = (&self.gateway, &self.gateway.limits);
        [
            ("gateway.port", json!(gateway.port)),
            ("gateway.bind", json!(gateway.bind)),
            ("gateway.limits.memoryBytes", json!(limits.memory_bytes)),
            (
                "gateway.limits.maxConnections",
                json!(limits.max_connections),
            ),
            (
                "gateway.limits.maxUnauthenticatedSockets",
                json!(limits.max_unauthenticated_sockets),
            ),
            ("gateway.limits.maxCommands", json!(limits.max_commands)),
            (
                "gateway.limits.commandMemoryBytes",
                json!(limits.command_memory_bytes),
            ),
            (
                "gateway.limits.commandDiskBytes",
                json!(limits.command_disk_bytes),
            ),
            (
                "agents.defaults.maxConcurrent",
                json!(self.agents.defaults.max_concurrent),
            ),
        ]
    }

    /// The address to listen on, if one is set.
    pub fn bind(&self) -> Option<IpAddr> {
        parse_bind(self.gateway.bind.as_deref()?).ok()
    }

    /// The ranges whose forwarding headers are believed.
    pub fn trusted_proxies(&self) -> Vec<ipnet::IpNet> {
        let entries = self.gateway.trusted_proxies.iter();
        entries.filter_map(|entry| parse_network(entry)).collect()
    }

    /// The name of each agent's main session, in lower case.
    pub fn main_key(&self) -> String {
        let key = self.session.main_key.as_deref().map(str::trim);
        key.filter(|key| !key.is_empty())
            .unwrap_or("main")
            .to_lowercase()
    }

    /// The size of the page that answers a `chat.history` request with no limits of its own.
    pub fn bare_history_bytes(&self) -> usize {
        let bytes = self.gateway.history.default_max_bytes;
        bytes
            .unwrap_or(DEFAULT_HISTORY_BYTES)
            .max(MIN_HISTORY_BYTES) as usize
    }

    /// The queue mode of a send that names none.
    pub fn queue_mode(&self) -> QueueMode {
        self.messages.queue.mode.unwrap_or_default()
    }
}
