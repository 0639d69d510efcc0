//! The keys under `agents`, and the agents that they define.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::shared_files::DEFAULT_PATTERNS;
use crate::unset::is_unset;
use crate::{SandboxConfig, SharedFiles, ToolSelection};

/// The agent of a config that names none.
pub const MAIN_AGENT: &str = "main";
const DEFAULT_TIMEOUT_SECONDS: u64 = 600;
const LONGEST_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
const DEFAULT_BOOTSTRAP_CHARS: u32 = 20_000;
const DEFAULT_BOOTSTRAP_TOTAL_CHARS: u32 = 60_000;

/// How long a model may think before it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ThinkingLevel {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Adaptive,
    Max,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentsConfig {
    /// Settings for every agent that does not set its own.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub defaults: AgentDefaults,
    /// The agents, by id.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub entries: BTreeMap<String, AgentEntry>,
    /// The agents as a list, each with an `id`: the older spelling of `entries`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub list: Vec<ListedAgent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentDefaults {
    #[serde(flatten)]
    pub settings: AgentSettings,
    /// More models for sessions to choose from, by `PROVIDER/MODEL`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub models: BTreeMap<String, ModelAlias>,
    /// How many runs one pod works on at once. Any more wait. Default: 5000.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_concurrent: Option<NonZeroU32>,
    /// The time zone of users whose client and `USER.md` give none, such as `Europe/Berlin`. Default: UTC.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub user_timezone: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelAlias {
    /// A short name that stands for the model.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub alias: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListedAgent {
    /// The agent's id: letters, digits, `_` and `-`.
    pub id: String,
    #[serde(flatten)]
    pub entry: AgentEntry,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentEntry {
    /// Makes this the agent of session keys that name none. Default: the first of `list`, or in
    /// `entries` the agent `main`, or else the first by alphabet.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub default: Option<bool>,
    /// The name that clients show.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub name: Option<String>,
    /// How the agent presents itself.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub identity: Identity,
    /// Which tools the agent has, within what the top-level `tools` allows and denies.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tools: ToolSelection,
    #[serde(flatten)]
    pub settings: AgentSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Identity {
    /// The name that clients show, if the agent has no `name`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub name: Option<String>,
    /// The emoji that clients show.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub emoji: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentSettings {
    /// `PROVIDER/MODEL`, or an object with `primary` and `fallbacks`. Default: the built-in `echo`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub model: Option<ModelChoice>,
    /// The folder with the agent's start-up files, such as `AGENTS.md`. A relative path starts at
    /// the configuration file.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub workspace: Option<PathBuf>,
    /// The workspace's files that tenants other than `default` get, as paths or patterns.
    /// Default: `AGENTS.md`, `SOUL.md`, `IDENTITY.md`, `TOOLS.md` and `skills/**`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub shared_files: Option<Vec<String>>,
    /// The names of the skills that the agent may use. Default: all.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub skills: Option<Vec<String>>,
    /// How many seconds a run may take. Default: 600. 0 means the longest limit, a week.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub timeout_seconds: Option<u64>,
    /// The thinking level of sessions that choose none.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub thinking_default: Option<ThinkingLevel>,
    /// The most characters taken from one start-up file. Default: 20000.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub bootstrap_max_chars: Option<u32>,
    /// The most characters taken from all start-up files together. Default: 60000.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub bootstrap_total_max_chars: Option<u32>,
    /// How local commands are confined.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub sandbox: SandboxConfig,
    /// How a long conversation is summarised.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub compaction: CompactionConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CompactionConfig {
    /// How many tokens of the newest turns are kept word for word.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub keep_recent_tokens: Option<u64>,
    /// Compaction starts when fewer tokens than this are free in the context window.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub reserve_tokens: Option<u64>,
}

/// An agent's model, in either of its two spellings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "a model must be PROVIDER/MODEL, or an object with primary and fallbacks"
)]
pub enum ModelChoice {
    One(String),
    Chain(ModelChain),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelChain {
    /// The model to ask first, as `PROVIDER/MODEL`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub primary: Option<String>,
    /// The models to ask, in order, when the one before fails.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub fallbacks: Option<Vec<String>>,
}

impl JsonSchema for ModelChoice {
    fn schema_name() -> Cow<'static, str> {
        "ModelChoice".into()
    }

    /// A structural schema cannot express "string or object", so the type is left open.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = ModelChain::json_schema(generator);
        schema.remove("type");
        schema.insert(
            "x-kubernetes-preserve-unknown-fields".to_owned(),
            true.into(),
        );
        schema
    }
}

impl AgentSettings {
    pub(crate) fn primary(&self) -> Option<&str> {
        match self.model.as_ref()? {
            ModelChoice::One(reference) => Some(reference),
            ModelChoice::Chain(chain) => chain.primary.as_deref(),
        }
    }

    /// As in OpenClaw, an agent that names its own model inherits no fallbacks.
    fn fallbacks(&self) -> Option<&[String]> {
        match self.model.as_ref()? {
            ModelChoice::Chain(ModelChain {
                fallbacks: Some(fallbacks),
                ..
            }) => Some(fallbacks),
            _ => self.primary().map(|_| [].as_slice()),
        }
    }
}

/// An agent with its defaults applied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agent {
    /// In lower case.
    pub id: String,
    pub name: Option<String>,
    pub emoji: Option<String>,
    pub model: Option<String>,
    /// The key that sets `model`, for error messages.
    pub model_key: Vec<String>,
    pub fallbacks: Vec<String>,
    pub workspace: Option<PathBuf>,
    pub shared_files: SharedFiles,
    pub skills: Option<Vec<String>>,
    pub user_timezone: Option<String>,
    /// How long a run may take.
    pub timeout: Duration,
    pub thinking: Option<ThinkingLevel>,
    pub bootstrap_max_chars: usize,
    pub bootstrap_total_max_chars: usize,
    pub keep_recent_tokens: Option<u64>,
    pub reserve_tokens: Option<u64>,
    pub sandbox: SandboxConfig,
    pub tools: ToolSelection,
}

/// An agent as written, in either spelling.
pub(crate) struct Declared<'a> {
    pub id: &'a str,
    pub key: Vec<String>,
    pub entry: &'a AgentEntry,
}

impl AgentsConfig {
    /// The written agents, the default one first.
    pub(crate) fn declared(&self) -> Vec<Declared<'_>> {
        let key = |group: &str, member: String| vec!["agents".to_owned(), group.to_owned(), member];
        let listed = self.list.iter().enumerate().map(|(index, agent)| Declared {
            id: agent.id.trim(),
            key: key("list", index.to_string()),
            entry: &agent.entry,
        });
        let named = self.entries.iter().map(|(id, entry)| Declared {
            id: id.trim(),
            key: key("entries", id.clone()),
            entry,
        });
        let mut agents: Vec<_> = listed.chain(named).collect();
        agents.sort_by_key(|agent| {
            let is_main = self.list.is_empty() && agent.id.eq_ignore_ascii_case(MAIN_AGENT);
            (agent.entry.default != Some(true), !is_main)
        });
        agents
    }

    pub(crate) fn settings_mut(&mut self) -> impl Iterator<Item = &mut AgentSettings> {
        let listed = self.list.iter_mut().map(|agent| &mut agent.entry);
        let entries = listed.chain(self.entries.values_mut());
        entries
            .map(|entry| &mut entry.settings)
            .chain([&mut self.defaults.settings])
    }

    /// The reference that `name` is an alias of, or else `name`.
    pub fn unalias<'a>(&'a self, name: &'a str) -> &'a str {
        let is_alias = |alias: &str| alias.eq_ignore_ascii_case(name.trim());
        let mut models = self.defaults.models.iter();
        let found = models.find(|(_, model)| model.alias.as_deref().is_some_and(is_alias));
        found.map_or(name, |(reference, _)| reference)
    }

    fn with_defaults(&self, Declared { id, key, entry }: Declared<'_>) -> Agent {
        let (own, shared) = (&entry.settings, &self.defaults.settings);
        let mut model_key = match own.primary() {
            Some(_) => key,
            None => vec!["agents".to_owned(), "defaults".to_owned()],
        };
        model_key.push("model".to_owned());
        let unalias = |name: &str| self.unalias(name).to_owned();
        let fallbacks = own.fallbacks().or(shared.fallbacks()).unwrap_or_default();
        let timeout = own.timeout_seconds.or(shared.timeout_seconds);
        let file_chars = own.bootstrap_max_chars.or(shared.bootstrap_max_chars);
        let total_chars = own
            .bootstrap_total_max_chars
            .or(shared.bootstrap_total_max_chars);
        Agent {
            id: id.to_lowercase(),
            name: entry.name.clone().or_else(|| entry.identity.name.clone()),
            emoji: entry.identity.emoji.clone(),
            model: own.primary().or(shared.primary()).map(unalias),
            model_key,
            fallbacks: fallbacks.iter().map(|name| unalias(name)).collect(),
            workspace: own.workspace.clone().or_else(|| shared.workspace.clone()),
            // Validation has already refused an invalid pattern.
            shared_files: match own.shared_files.as_ref().or(shared.shared_files.as_ref()) {
                Some(patterns) => SharedFiles::new(patterns),
                None => SharedFiles::new(&DEFAULT_PATTERNS),
            }
            .unwrap_or_default(),
            skills: own.skills.clone().or_else(|| shared.skills.clone()),
            user_timezone: self.defaults.user_timezone.clone(),
            timeout: match timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS) {
                0 => LONGEST_TIMEOUT,
                seconds => Duration::from_secs(seconds).min(LONGEST_TIMEOUT),
            },
            thinking: own.thinking_default.or(shared.thinking_default),
            bootstrap_max_chars: file_chars.unwrap_or(DEFAULT_BOOTSTRAP_CHARS) as usize,
            bootstrap_total_max_chars: total_chars.unwrap_or(DEFAULT_BOOTSTRAP_TOTAL_CHARS)
                as usize,
            keep_recent_tokens: own
                .compaction
                .keep_recent_tokens
                .or(shared.compaction.keep_recent_tokens),
            reserve_tokens: own
                .compaction
                .reserve_tokens
                .or(shared.compaction.reserve_tokens),
            sandbox: own.sandbox.or(&shared.sandbox),
            tools: entry.tools.clone(),
        }
    }

    pub(crate) fn resolved(&self) -> Vec<Agent> {
        let plain = AgentEntry::default();
        let mut declared = self.declared();
        if declared.is_empty() {
            declared.push(Declared {
                id: MAIN_AGENT,
                key: Vec::new(),
                entry: &plain,
            });
        }
        let declared = declared.into_iter();
        declared.map(|agent| self.with_defaults(agent)).collect()
    }
}
