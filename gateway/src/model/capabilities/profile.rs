//! What one model accepts. It starts from [`super::table`], and is then overridden by what the
//! server reports and by the settings. Requests are built from this, never from a model's name.

use std::collections::{BTreeMap, BTreeSet};

use claw_config::{MaxTokensField, ModelConfig, ThinkingFormat, ThinkingLevel};

/// From the least thinking to the most.
pub const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flag {
    /// Uses the Responses API in place of chat completions.
    Responses,
    /// Uses Anthropic's Messages API.
    Messages,
    TakesImages,
    /// The server cuts a prompt that is too long, and does not say so.
    DropsOverflow,
    /// Every request must set a limit on the answer's tokens.
    NeedsCap,
    /// That limit is called `max_completion_tokens`.
    MaxCompletionTokens,
    NoStreamOptions,
    NoStoreField,
    NoStrictField,
    NoInstructionsField,

    /// User and assistant take turns, the user first, with no system message among them.
    Alternates,
    NoSystemRole,
    /// Chat completions take a user message straight after a tool's result.
    UserAfterResults,

    NoTools,
    NoExternalTools,
    /// Earlier calls and their results are sent as text, and earlier reasoning is left out.
    CallsAsText,
    NineCharacterIds,
    NamedResults,
    /// The first call of each reply needs a thought signature.
    SignedCalls,
    /// Schemas keep only the basic keywords, and the names in them are identifiers.
    BasicSchemas,

    /// It takes a thinking level.
    Reasons,
    /// It thinks unless it is told not to.
    ThinksByDefault,
    /// Its thinking cannot be turned off, so `off` gets the lowest effort.
    AlwaysThinks,
    /// Anthropic's thinking takes an effort in place of a budget.
    AdaptiveThinking,
    /// Thinking is turned off with Anthropic's type `between_tools`.
    OffBetweenTools,
    NoThinkingSetting,
    NoEffort,
    /// Chat completions take tools only at the effort `none`.
    NoEffortWithTools,
    NoReasoningSummary,
    NoEncryptedReasoning,
    NoEarlierReasoning,
    ReasoningAsText,
    /// Every assistant message needs `reasoning_content`.
    ReasoningOnAnswers,
    /// A thinking block is valid only after exactly the prompt that it was written for.
    BindsThinking,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Chat,
    Responses,
    Messages,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageLimits {
    pub count: usize,
    pub bytes: usize,
    pub side: usize,
    /// A count and a side: with more images than that count, none may have a longer side.
    pub side_when_many: Option<(usize, usize)>,
}

impl ImageLimits {
    pub const fn at_most(count: usize) -> Self {
        Self {
            count,
            bytes: usize::MAX,
            side: usize::MAX,
            side_when_many: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub provider: String,
    pub id: String,
    pub flags: BTreeSet<Flag>,
    /// The tokens of prompt and answer together.
    pub window: u64,
    /// The most tokens that the model can write.
    pub max_output: Option<u64>,
    /// The `max_tokens` to send with every request.
    pub cap: Option<u64>,
    pub efforts: Vec<String>,
    /// The effort to send for each thinking level, by the level's name.
    pub effort_map: BTreeMap<String, String>,
    pub thinking_format: ThinkingFormat,
    pub images: ImageLimits,
    pub max_tools: usize,
    pub refused_tools: Vec<String>,
    pub refused_keywords: Vec<String>,
    /// The prefix that the server needs on an id without a slash.
    pub bare_id_prefix: &'static str,
}

/// What a server says about one of its models.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerInfo {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    /// `None` for a flag that the server does not report.
    pub flags: Vec<(Flag, Option<bool>)>,
    pub efforts: Option<Vec<String>>,
}

impl Profile {
    /// `provider/id`
    pub fn reference(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }

    pub fn id_on_server(&self) -> String {
        match self.id.contains('/') {
            true => self.id.clone(),
            false => format!("{}{}", self.bare_id_prefix, self.id),
        }
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    pub fn set(&mut self, flag: Flag, is_on: bool) {
        match is_on {
            true => self.flags.insert(flag),
            false => self.flags.remove(&flag),
        };
    }

    pub fn format(&self) -> Format {
        match (self.has(Flag::Messages), self.has(Flag::Responses)) {
            (true, _) => Format::Messages,
            (false, true) => Format::Responses,
            (false, false) => Format::Chat,
        }
    }

    /// The settings override what the server reports, except that they cannot raise its limits.
    pub fn with(mut self, info: &ServerInfo, entry: &ModelConfig) -> Self {
        let windows = info.window.into_iter().chain(entry.context_window);
        self.window = windows.min().unwrap_or(self.window);
        self.cap = entry.max_tokens;
        self.max_output = info.max_output.or(entry.max_tokens).or(self.max_output);

        let compat = &entry.compat;
        let not = |key: Option<bool>| key.map(|is_on| !is_on);
        let only_if = |key: Option<bool>| key.filter(|is_on| *is_on);
        let is_image = |kind: &String| kind.eq_ignore_ascii_case("image");
        let lists_images = (!entry.input.is_empty()).then(|| entry.input.iter().any(is_image));
        let field = compat.max_tokens_field;
        #[rustfmt::skip]
        let configured = [
            (Flag::Reasons, entry.reasoning),
            (Flag::TakesImages, not(only_if(compat.requires_string_content)).or(lists_images)),
            (Flag::NoTools, not(compat.supports_tools)),
            (Flag::NoStreamOptions, not(compat.supports_usage_in_streaming)),
            (Flag::NoEffort, not(compat.supports_reasoning_effort)),
            (Flag::MaxCompletionTokens, field.map(|it| it == MaxTokensField::MaxCompletionTokens)),
            (Flag::NoStoreField, not(compat.supports_store)),
            (Flag::NoStrictField, not(compat.supports_strict_mode)),
            (Flag::NoInstructionsField, not(compat.supports_instructions)),
            (Flag::NamedResults, compat.requires_tool_result_name),
            (Flag::UserAfterResults, not(compat.requires_assistant_after_tool_result)),
            (Flag::NineCharacterIds, compat.requires_mistral_tool_ids),
            (Flag::ReasoningAsText, compat.requires_thinking_as_text),
            (Flag::ReasoningOnAnswers, compat.requires_reasoning_content_on_assistant_messages),
            (Flag::CallsAsText, compat.strict_message_keys),
            (Flag::BasicSchemas, compat.tool_schema_profile.as_ref().map(|_| true)),
        ];
        for (flag, is_on) in info.flags.iter().copied().chain(configured) {
            if let Some(is_on) = is_on {
                self.set(flag, is_on);
            }
        }
        let efforts = Some(&compat.supported_reasoning_efforts).filter(|it| !it.is_empty());
        if let Some(efforts) = efforts.or(info.efforts.as_ref()) {
            self.efforts.clone_from(efforts);
        }
        self.effort_map = compat.reasoning_effort_map.clone();
        self.thinking_format = compat.thinking_format.unwrap_or(self.thinking_format);
        self.refused_keywords = compat.unsupported_tool_schema_keywords.clone();
        self
    }

    /// The nearest effort to `level` that the model offers, preferring a lower one. `None` leaves
    /// the choice to the server.
    pub fn effort(&self, level: ThinkingLevel) -> Option<&str> {
        if self.has(Flag::NoEffort) {
            return None;
        }
        let name: &str = level.into();
        if let Some(mapped) = self.effort_map.get(name) {
            return Some(mapped);
        }
        let is_offered = |effort: &&str| self.efforts.iter().any(|it| it == effort);
        let thinking = &EFFORTS[1..];
        match level {
            ThinkingLevel::Adaptive => None,
            ThinkingLevel::Off if self.has(Flag::AlwaysThinks) => {
                thinking.iter().copied().find(is_offered)
            }
            ThinkingLevel::Off => Some("none").filter(is_offered),
            _ => {
                let (up_to, above) =
                    thinking.split_at(thinking.iter().position(|it| *it == name)? + 1);
                up_to.iter().rev().chain(above).copied().find(is_offered)
            }
        }
    }

    pub fn thinking_levels(&self) -> Vec<ThinkingLevel> {
        use ThinkingLevel::*;
        let is_offered = |level: &ThinkingLevel| match level {
            Off => true,
            _ if !self.has(Flag::Reasons) => false,
            Adaptive => self.has(Flag::ThinksByDefault),
            Xhigh | Max => self.efforts.iter().any(|it| it == <&str>::from(level)),
            Minimal | Low | Medium | High => true,
        };
        let all = [Off, Minimal, Low, Medium, High, Xhigh, Max, Adaptive];
        all.into_iter().filter(is_offered).collect()
    }
}
