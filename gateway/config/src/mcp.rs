//! The keys under `mcp`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::{check_url, has_variable};
use crate::error::spell_key;
use crate::policy::wildcard_matches;
use crate::unset::is_unset;
use crate::{ConfigError, McpAsk, McpAuth, McpOAuth, Secret};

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
    /// With `oauth`, each user connects their own account, and calls carry their token.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub auth: Option<McpAuth>,
    /// Settings for `auth: oauth`. Most servers need none.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub oauth: McpOAuth,
    /// The most bytes that one message from the server may have. Default: 4194304.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1024, max = 67108864))]
    pub max_response_bytes: Option<u32>,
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

impl McpServer {
    fn fault_in_auth(&self) -> Option<&'static str> {
        let is_credential = |name: &String| name.trim().eq_ignore_ascii_case("authorization");
        match self.auth {
            None => (!is_unset(&self.oauth)).then_some("oauth needs auth: oauth"),
            Some(_) if self.url.is_none() => Some("auth: oauth needs a url"),
            Some(_) if self.headers.keys().any(is_credential) => {
                Some("auth: oauth sends each user's own token, so remove the Authorization header")
            }
            Some(_) => self.oauth.fault(),
        }
    }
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

    /// The name of a server at which users connect their own accounts, if there is one.
    pub fn server_with_accounts(&self) -> Option<&str> {
        let mut servers = self.enabled();
        servers.find_map(|(name, _, server)| server.auth.map(|_| name))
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
            if let Some(why) = server.fault_in_auth() {
                return fault(why);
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
