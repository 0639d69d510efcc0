//! Which calls need a user's approval: keys under `tools.exec`, and an MCP server's `ask`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ConfigError;
use crate::unset::is_unset;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExecApprovalConfig {
    /// Sets `security` and `ask` at once, and must agree with them. `auto` means `ask`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mode: Option<ExecMode>,
    /// Which commands may run. Default: `full`, or `allowlist` if `ask` is `on-miss`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub security: Option<ExecSecurity>,
    /// When the user is asked before a command runs. Default: `off`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub ask: Option<ExecAsk>,
    /// The programs that `security: allowlist` admits, for every tenant.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allowlist: Vec<AllowlistEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExecMode {
    Deny,
    Allowlist,
    Ask,
    Auto,
    Full,
}

/// The strictest comes first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ExecSecurity {
    Deny,
    Allowlist,
    Full,
}

/// The one that asks most comes last.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum ExecAsk {
    Off,
    OnMiss,
    Always,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AllowlistEntry {
    /// A glob for a program's name, or for its absolute path.
    pub pattern: String,
    /// A regular expression that must be found in the arguments, which are joined by spaces.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub arg_pattern: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum McpAsk {
    Off,
    #[default]
    Destructive,
    Writes,
    Always,
}

impl ExecApprovalConfig {
    pub fn policy(&self) -> (ExecSecurity, ExecAsk) {
        match (self.mode, self.ask.unwrap_or(ExecAsk::Off)) {
            (Some(ExecMode::Deny), _) => (ExecSecurity::Deny, ExecAsk::Off),
            (Some(ExecMode::Allowlist), _) => (ExecSecurity::Allowlist, ExecAsk::Off),
            (Some(ExecMode::Ask | ExecMode::Auto), _) => (ExecSecurity::Allowlist, ExecAsk::OnMiss),
            (Some(ExecMode::Full), _) => (ExecSecurity::Full, ExecAsk::Off),
            (None, ExecAsk::OnMiss) => (
                self.security.unwrap_or(ExecSecurity::Allowlist),
                ExecAsk::OnMiss,
            ),
            (None, ask) => (self.security.unwrap_or(ExecSecurity::Full), ask),
        }
    }

    /// Whether `security` and `ask`, where they are set, say the same as `mode`.
    fn agrees_with_mode(&self) -> bool {
        let (security, ask) = self.policy();
        // Under these, no command is a miss to ask about.
        let is_idle = |ask| {
            security == ExecSecurity::Deny
                || (self.security == Some(ExecSecurity::Full) && ask == ExecAsk::OnMiss)
        };
        self.security.is_none_or(|it| it == security)
            && self.ask.is_none_or(|it| it == ask || is_idle(it))
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if !self.agrees_with_mode() {
            let why =
                "replaces security and ask, and disagrees with them: set either mode or those two";
            return Err(ConfigError::new(&["tools", "exec", "mode"], why));
        }
        let checked = self.allowlist.iter().try_for_each(AllowlistEntry::check);
        checked.map_err(|why| ConfigError::new(&["tools", "exec", "allowlist"], &why))
    }
}

impl AllowlistEntry {
    /// Bounds the time and memory that one expression takes.
    const MAX_COMPILED_BYTES: usize = 512 << 10;
    /// An expression is parsed whole before its compiled size is known.
    const MAX_TEXT_BYTES: usize = 1024;

    /// `*` does not match a slash, and `**` does.
    pub fn program(&self) -> Result<globset::GlobSet, String> {
        let mut glob = globset::GlobBuilder::new(self.pattern.trim());
        let built = glob.literal_separator(true).build();
        // A set returns an error for a glob that cannot be compiled, where a single matcher panics.
        built
            .and_then(|it| globset::GlobSetBuilder::new().add(it).build())
            .map_err(|error| error.to_string())
    }

    pub fn arguments(&self) -> Result<Option<regex::Regex>, String> {
        let compile = |text: &String| {
            let built = regex::RegexBuilder::new(text)
                .size_limit(Self::MAX_COMPILED_BYTES)
                .build();
            built.map_err(|error| format!("argPattern is not usable: {error}"))
        };
        self.arg_pattern.as_ref().map(compile).transpose()
    }

    pub fn check(&self) -> Result<(), String> {
        let most = Self::MAX_TEXT_BYTES;
        if !(1..=most).contains(&self.pattern.trim().len()) {
            return Err(format!("a pattern must have 1 to {most} bytes"));
        }
        if self.arg_pattern.as_ref().is_some_and(|it| it.len() > most) {
            return Err(format!("an argPattern can have at most {most} bytes"));
        }
        self.program().and(self.arguments()).map(drop)
    }
}
