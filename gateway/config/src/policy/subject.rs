//! What an entry of `allow`, `alsoAllow` or `deny` stands for.

use strum::VariantArray;

use crate::ToolProfile::{self, Coding, Full, Messaging, Minimal};
use crate::ToolsConfig;

const MCP_GROUPS: [&str; 2] = ["group:plugins", "bundle-mcp"];

/// A tool that is part of the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum CoreTool {
    Automations,
    DeleteFile,
    Edit,
    Exec,
    FindFiles,
    MemoryGet,
    MemorySearch,
    Message,
    Process,
    Read,
    SessionStatus,
    WebFetch,
    Write,
}

impl CoreTool {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    pub fn profiles(self) -> &'static [ToolProfile] {
        match self {
            Self::Message => &[Messaging, Full],
            Self::SessionStatus => &[Minimal, Coding, Messaging, Full],
            _ => &[Coding, Full],
        }
    }

    /// `has_exec` is whether commands can run anywhere.
    pub fn is_usable(self, config: &ToolsConfig, has_exec: bool) -> bool {
        match self {
            Self::Exec | Self::Process => has_exec,
            Self::WebFetch => config.web.fetch.enabled != Some(false),
            _ => true,
        }
    }

    /// Its name, then what else a rule may call it.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Automations => &["automations", "cron", "group:automation", "group:openclaw"],
            Self::DeleteFile => &["delete_file", "group:fs"],
            Self::Edit => &["edit", "group:fs"],
            Self::Exec => &["exec", "bash", "group:runtime"],
            Self::FindFiles => &["find_files", "group:fs"],
            Self::MemoryGet => &["memory_get", "group:memory", "group:openclaw"],
            Self::MemorySearch => &["memory_search", "group:memory", "group:openclaw"],
            Self::Message => &["message", "group:messaging", "group:openclaw"],
            Self::Process => &["process", "group:runtime"],
            Self::Read => &["read", "group:fs"],
            Self::SessionStatus => &["session_status", "group:sessions", "group:openclaw"],
            Self::WebFetch => &["web_fetch", "group:web", "group:openclaw"],
            Self::Write => &["write", "group:fs"],
        }
    }
}

/// What a policy is asked about. A server's tools may not be known yet, so their prefix is used.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Core(CoreTool),
    McpTool(&'a [&'a str]),
    SomeToolOf(&'a str),
    EveryToolOf(&'a str),
}

impl Subject<'_> {
    pub fn is_in(self, profile: ToolProfile) -> bool {
        match self {
            Self::Core(tool) => tool.profiles().contains(&profile),
            _ => profile != Minimal,
        }
    }

    pub fn is_allowed_by(self, entry: &str) -> bool {
        let entry = entry.trim().to_lowercase();
        match self {
            Self::Core(tool) => {
                tool.names().contains(&entry.as_str()) || wildcard_matches(&entry, tool.name())
            }
            _ if MCP_GROUPS.contains(&entry.as_str()) => true,
            Self::McpTool(names) => names.iter().any(|name| wildcard_matches(&entry, name)),
            Self::SomeToolOf(prefix) => {
                let prefix = prefix.to_lowercase();
                let literal_start = entry.split_once('*').map(|(start, _)| start);
                entry.starts_with(&prefix) || literal_start.is_some_and(|it| prefix.starts_with(it))
            }
            Self::EveryToolOf(prefix) => entry.ends_with('*') && wildcard_matches(&entry, prefix),
        }
    }

    /// "Some tool" is denied only if the entry matches every tool, and "every tool" if it matches
    /// some.
    pub fn is_denied_by(self, entry: &str) -> bool {
        match self {
            Self::SomeToolOf(prefix) => Self::EveryToolOf(prefix).is_allowed_by(entry),
            Self::EveryToolOf(prefix) => Self::SomeToolOf(prefix).is_allowed_by(entry),
            // OpenClaw lacks these two, so its rules stop them only by way of the tool that they resemble.
            Self::Core(CoreTool::FindFiles) if Self::Core(CoreTool::Read).is_allowed_by(entry) => {
                true
            }
            Self::Core(CoreTool::DeleteFile)
                if Self::Core(CoreTool::Write).is_allowed_by(entry) =>
            {
                true
            }
            _ => self.is_allowed_by(entry),
        }
    }
}

/// In any letter case, with `*` for any text.
pub fn wildcard_matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.trim().to_lowercase(), name.to_lowercase());
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|it| it.strip_suffix(end));
    between.is_some_and(|between| {
        let mut pieces = middle.split('*');
        let found = pieces.try_fold(between, |left, piece| Some(left.split_once(piece)?.1));
        found.is_some()
    })
}
