//! The keys under `tools`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::has_variable;
use crate::unset::is_unset;
use crate::{ConfigError, EgressConfig, ExecApprovalConfig, Secret, WebConfig};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolsConfig {
    #[serde(flatten)]
    pub selection: ToolSelection,
    /// The most bytes of one call's result that are kept. Default: 32768.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1024, max = 1_048_576))]
    pub max_output_bytes: Option<u32>,
    /// How many seconds a call waits for a user's approval. Default: 1800.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub approval_timeout_seconds: Option<u32>,
    /// The `exec` tool, which runs shell commands.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub exec: ExecConfig,
    /// The tools that reach the web.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub web: WebConfig,
    /// What tools may reach on the network.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub egress: EgressConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolSelection {
    #[serde(flatten)]
    pub rules: ToolRules,
    /// Further rules, by `PROVIDER` or `PROVIDER/MODEL`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub by_provider: BTreeMap<String, ToolRules>,
    /// Further rules, by the channel that a session is on.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub by_channel: ChannelRules,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChannelRules {
    /// The channel of every WebSocket client.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub webchat: ToolRules,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolRules {
    /// The tools to start from. Default: `full`. No profile turns on local `exec` or `web_fetch`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub profile: Option<ToolProfile>,
    /// Tools to add to the profile: names, `group:NAME`, or patterns with `*`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub also_allow: Option<Vec<String>>,
    /// If not empty, only these of the profile's tools remain.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow: Vec<String>,
    /// Tools to remove, whatever allows them.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub deny: Vec<String>,
}

/// A set of tools to start from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolProfile {
    Minimal,
    Coding,
    Messaging,
    #[default]
    Full,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExecConfig {
    #[serde(flatten)]
    pub approval: ExecApprovalConfig,
    /// How many seconds a command may take. Default: 300, or a day in the background.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u32>,
    /// The tenants beside `default` that may run local commands, always in the sandbox.
    /// `*` names everybody.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tenants: Vec<String>,
    /// Variables for local commands.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub env: BTreeMap<String, Secret>,
    /// SSH targets, by the name that a call gives as its `host`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub hosts: BTreeMap<String, SshHost>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SshHost {
    /// The host's name or IP address.
    pub address: String,
    /// Default: 22.
    #[serde(default, skip_serializing_if = "is_unset")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<u16>,
    /// The user to log in as.
    pub user: String,
    /// The file with the private key, which has no passphrase.
    pub identity_file: PathBuf,
    /// The host's public key, as in its `.pub` file or from `ssh-keyscan`. No other is accepted.
    pub host_key: String,
    /// The tenants that may use the host. `*` names everybody. Default: only `default`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tenants: Option<Vec<String>>,
}

impl SshHost {
    /// `TYPE BASE64`, without the host name or comment that `host_key` may have around it.
    pub fn pinned_key(&self) -> Option<String> {
        let words: Vec<&str> = self.host_key.split_whitespace().collect();
        let is_key = |pair: &&[&str]| {
            is_made_of(pair[0], "-@.") && pair[1].starts_with("AAAA") && is_made_of(pair[1], "+/=")
        };
        words.windows(2).find(is_key).map(|pair| pair.join(" "))
    }
}

impl ToolsConfig {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        self.exec.approval.validate()?;
        self.web.validate()?;
        self.egress.validate()?;
        let is_name = |text: &str, marks| {
            has_variable(text) || (is_made_of(text, marks) && !text.starts_with('-'))
        };
        for (name, host) in &self.exec.hosts {
            let (field, why) = if !is_name(&host.address, "-_.:") {
                ("address", "must be a host name or an IP address")
            } else if host.address.matches(':').count() == 1 {
                ("address", "must not hold the port: set port")
            } else if !is_name(&host.user, "-_.@") {
                ("user", "must be a user's name")
            } else if host.pinned_key().is_none() && !has_variable(&host.host_key) {
                ("hostKey", "must be a public key: ssh-ed25519 AAAA…")
            } else {
                continue;
            };
            let key = ["tools", "exec", "hosts", name, field];
            return Err(ConfigError::new(&key, why));
        }
        Ok(())
    }
}

fn is_made_of(text: &str, marks: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    !text.is_empty() && text.chars().all(is_allowed)
}
