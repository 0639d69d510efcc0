//! The keys under `mcp`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::{check_url, has_variable};
use crate::error::spell_key;
use crate::policy::wildcard_matches;
use crate::unset::is_unset;
use crate::{ConfigError, McpAsk, Secret};

const MAX_PREFIX_CHARS: usize = 30;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct McpConfig {
    /// MCP servers, by name. A server's tools are called `NAME__TOOL`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub servers: BTreeMap<String, McpServer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct McpServer {
    /// Default: true.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub enabled: Option<bool>,
    /// The program of a server that speaks over stdio. Set this or `url`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub command: Option<String>,
    /// The program's arguments.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub args: Vec<Secret>,
    /// Variables for the program.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub env: BTreeMap<String, Secret>,
    /// The program's working directory. Default: the gateway's.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cwd: Option<PathBuf>,
    /// The address of a server that speaks streamable HTTP.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub url: Option<Secret>,
    /// Headers to add to every request.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub headers: BTreeMap<String, Secret>,
    /// How many milliseconds connecting and listing the tools may take. Default: 30000.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub connection_timeout_ms: Option<u32>,
    /// How many milliseconds a call may take. Default: 60000.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub request_timeout_ms: Option<u32>,
    /// Which of the server's tools are used, by its own names for them.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tool_filter: ToolFilter,
    /// Which calls need a user's approval. Default: `destructive`, those that the server marks so.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub ask: Option<McpAsk>,
    /// The tenants that may use the server. Each has a connection of its own, and `*` names
    /// everybody. Default: only `default`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tenants: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolFilter {
    /// If not empty, only these: names, or patterns with `*`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub include: Vec<String>,
    /// Never these.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub exclude: Vec<String>,
}

impl ToolFilter {
    pub fn passes(&self, name: &str) -> bool {
        let matches = |pattern: &String| wildcard_matches(pattern, name);
        (self.include.is_empty() || self.include.iter().any(matches))
            && !self.exclude.iter().any(matches)
    }
}

impl McpConfig {
    /// The enabled servers: each one's name, the start of its tools' names, and its settings.
    pub fn enabled(&self) -> impl Iterator<Item = (&str, String, &McpServer)> {
        let servers = self.servers.iter();
        let enabled = servers.filter(|(_, server)| server.enabled != Some(false));
        enabled.map(|(name, server)| (name.as_str(), prefix_of(name), server))
    }

    /// Names the keys that belong to the other transport.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.enabled().flat_map(|(name, _, server)| {
            let is_remote = server.url.is_some();
            let unused = [
                ("args", is_remote && !server.args.is_empty()),
                ("env", is_remote && !server.env.is_empty()),
                ("cwd", is_remote && server.cwd.is_some()),
                ("headers", !is_remote && !server.headers.is_empty()),
            ];
            let transport = if is_remote { "url" } else { "command" };
            unused
                .into_iter()
                .filter(|(_, is_set)| *is_set)
                .map(move |(key, _)| {
                    let key = spell_key(&["mcp", "servers", name, key].map(str::to_owned));
                    format!("{key}: is ignored beside {transport}")
                })
        })
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        let mut prefixes = BTreeSet::new();
        for (name, prefix, server) in self.enabled() {
            let fault = |why: &str| Err(ConfigError::new(&["mcp", "servers", name], why));
            if server.command.is_some() == server.url.is_some() {
                return fault("needs either command or url");
            }
            if !prefixes.insert(prefix.to_lowercase()) {
                return fault(&format!("another server's tools also start with {prefix}"));
            }
            if let Some(url) = &server.url
                && !has_variable(url.expose())
            {
                let key = ["mcp", "servers", name, "url"];
                check_url(&key, url.expose(), &["http", "https"])?;
            }
        }
        Ok(())
    }
}

/// `NAME__`, in the characters that providers accept. `__` appears only at its end, so that two
/// servers' tools cannot have the same name.
fn prefix_of(server: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut name = server
        .trim()
        .replace(|c| !is_safe(c), "-")
        .replace("__", "-");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert_str(0, "mcp-");
    }
    name.truncate(MAX_PREFIX_CHARS);
    format!("{}__", name.trim_end_matches('_'))
}
