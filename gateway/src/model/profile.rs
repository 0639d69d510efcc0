//! What one model accepts. It starts from [`super::table`], then takes what the server tells, and
//! then the settings. The code that builds requests asks only this, and never a model's name.

use std::collections::{BTreeMap, BTreeSet};

use claw_config::{MaxTokensField, ModelConfig, ThinkingFormat, ThinkingLevel};

/// From the least thinking to the most.
pub const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flag {
    /// It is asked through the Responses API, and not through chat completions.
    Responses,
    /// It is asked through Anthropic's Messages API.
    Messages,
    TakesImages,
    /// The server cuts a prompt that is too long, and does not say so.
    DropsOverflow,
    /// Every request must name a cap on the answer.
    NeedsCap,
    /// The cap is called `max_completion_tokens`.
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
    /// Anthropic's `between_tools` is its way to say off.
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
    /// A thinking block is valid only after the very prompt that it was written for.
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
    /// A request with more images than the first number takes no side over the second.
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
    pub flags: BTreeSet<Flag>,
    /// The tokens of prompt and answer together.
    pub window: u64,
    /// The most tokens that the model can write.
    pub max_output: Option<u64>,
    /// The cap to send with every request.
    pub cap: Option<u64>,
    pub efforts: Vec<String>,
    /// By the name of a thinking level.
    pub effort_map: BTreeMap<String, String>,
    pub thinking_format: ThinkingFormat,
    pub images: ImageLimits,
    pub max_tools: usize,
    pub refused_tools: Vec<String>,
    pub refused_keywords: Vec<String>,
    /// What the server wants before an id that has no slash.
    pub bare_id_prefix: &'static str,
}

/// What a server says about one of its models.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Told {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    /// `None` where it says nothing.
    pub flags: Vec<(Flag, Option<bool>)>,
    pub efforts: Option<Vec<String>>,
}

impl Profile {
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

    /// The settings beat the server, except that they cannot raise its limits.
    pub fn with(mut self, told: &Told, entry: &ModelConfig) -> Self {
        let windows = told.window.into_iter().chain(entry.context_window);
        self.window = windows.min().unwrap_or(self.window);
        self.cap = entry.max_tokens;
        self.max_output = told.max_output.or(entry.max_tokens).or(self.max_output);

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
        for (flag, is_on) in told.flags.iter().copied().chain(configured) {
            if let Some(is_on) = is_on {
                self.set(flag, is_on);
            }
        }
        let efforts = Some(&compat.supported_reasoning_efforts).filter(|it| !it.is_empty());
        if let Some(efforts) = efforts.or(told.efforts.as_ref()) {
            self.efforts.clone_from(efforts);
        }
        self.effort_map = compat.reasoning_effort_map.clone();
        self.thinking_format = compat.thinking_format.unwrap_or(self.thinking_format);
        self.refused_keywords = compat.unsupported_tool_schema_keywords.clone();
        self
    }

    /// The model's nearest effort to `level`, a lower one first. `None` leaves it to the server.
    pub fn effort(&self, level: ThinkingLevel) -> Option<&str> {
        if self.has(Flag::NoEffort) {
            return None;
        }
        let name = level_name(level);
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

    /// The levels to offer a user.
    pub fn thinking_levels(&self) -> Vec<ThinkingLevel> {
        use ThinkingLevel::*;
        let is_offered = |level: &ThinkingLevel| match level {
            Off => true,
            _ if !self.has(Flag::Reasons) => false,
            Adaptive => self.has(Flag::ThinksByDefault),
            Xhigh | Max => self.efforts.iter().any(|it| it == level_name(*level)),
            Minimal | Low | Medium | High => true,
        };
        let all = [Off, Minimal, Low, Medium, High, Xhigh, Max, Adaptive];
        all.into_iter().filter(is_offered).collect()
    }
}

fn level_name(level: ThinkingLevel) -> &'static str {
    match level {
        ThinkingLevel::Off => "off",
        ThinkingLevel::Minimal => "minimal",
        ThinkingLevel::Low => "low",
        ThinkingLevel::Medium => "medium",
        ThinkingLevel::High => "high",
        ThinkingLevel::Xhigh => "xhigh",
        ThinkingLevel::Adaptive => "adaptive",
        ThinkingLevel::Max => "max",
    }
}
