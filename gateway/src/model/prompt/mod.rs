//! A request, fitted to what one model accepts.

pub mod calls;
mod images;
pub mod schema;
pub mod turns;

use claw_config::ThinkingLevel;
use turns::Turn;

use super::capabilities::profile::{Flag, Format, Profile};
use super::{Request, ToolSpec};

const DEFAULT_ANSWER_TOKENS: u64 = 8192;
/// With an answer's tokens, this comes to the 64,000 that Anthropic advises for adaptive thinking.
const ADAPTIVE_THINKING_TOKENS: u64 = 64_000 - DEFAULT_ANSWER_TOKENS;
/// The allowance for models other than Claude, which may think whatever level they are given.
const OTHER_THINKING_TOKENS: u64 = 8192;
/// What a chat template adds to a prompt.
const TEMPLATE_TOKENS: u64 = 512;

pub struct Prompt<'a> {
    pub request: &'a Request<'a>,
    pub profile: &'a Profile,
    pub id: String,
    pub turns: Vec<Turn<'a>>,
    pub tools: Vec<ToolSpec>,
    /// `None` leaves thinking to the server.
    pub thinking: Option<ThinkingLevel>,
    /// The cap on thinking and answer together.
    pub max_tokens: Option<u64>,
    /// Set if the reply's reasoning will be valid only after this same prompt.
    pub hash: Option<String>,
}

impl<'a> Prompt<'a> {
    pub fn new(profile: &'a Profile, request: &'a Request<'a>) -> Self {
        let tools = schema::fit_tools(&request.tools, profile);
        let mut turns = turns::build(profile, request);
        let binds_thinking = profile.has(Flag::BindsThinking);
        let hash = binds_thinking.then(|| turns::drop_stale_reasoning(&mut turns, &tools));
        let takes_level = profile.has(Flag::Reasons) && !profile.has(Flag::NoThinkingSetting);
        let mut prompt = Self {
            request,
            profile,
            id: profile.id_on_server(),
            turns,
            tools,
            thinking: request.thinking.filter(|_| takes_level),
            max_tokens: None,
            hash,
        };
        prompt.max_tokens = prompt.cap();
        prompt
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.profile.has(flag)
    }

    pub fn effort(&self) -> Option<&'a str> {
        self.profile.effort(self.thinking?)
    }

    pub fn turns_thinking_off(&self) -> bool {
        self.thinking == Some(ThinkingLevel::Off) && !self.has(Flag::AlwaysThinks)
    }

    /// The tokens to allow for the answer, without thinking.
    pub fn answer_tokens(&self) -> u64 {
        let cap = self.request.max_tokens.or(self.profile.cap);
        cap.unwrap_or(DEFAULT_ANSWER_TOKENS)
    }

    pub fn thinking_tokens(&self) -> u64 {
        use ThinkingLevel::*;
        let is_claude = self.profile.format() == Format::Messages;
        match self.thinking {
            _ if !is_claude && self.has(Flag::Reasons) => OTHER_THINKING_TOKENS,
            _ if self.turns_thinking_off() => 0,
            None if !self.has(Flag::ThinksByDefault) => 0,
            _ if self.has(Flag::AdaptiveThinking) => ADAPTIVE_THINKING_TOKENS,
            None | Some(Off) => 0,
            Some(Minimal) => 1024,
            Some(Low) => 2048,
            Some(Medium | Adaptive) => 8192,
            Some(High) => 16_384,
            Some(Xhigh | Max) => 24_576,
        }
    }

    fn cap(&self) -> Option<u64> {
        let profile = self.profile;
        if self.request.max_tokens.or(profile.cap).is_none() && !self.has(Flag::NeedsCap) {
            return None;
        }
        let wanted = self.answer_tokens().saturating_add(self.thinking_tokens());
        let room = room_for_answer(profile.window, self.request.estimated_tokens());
        let limits = [Some(wanted), Some(room), profile.cap, profile.max_output];
        limits.into_iter().flatten().min()
    }
}

/// The prompt's size is an estimate, so this assumes twice that size while the window has room, and
/// otherwise takes half of what is left. If the window is full, the server refuses the request.
pub fn room_for_answer(window: u64, prompt: u64) -> u64 {
    let ample = window.saturating_sub(2 * prompt + TEMPLATE_TOKENS);
    ample
        .max(window.saturating_sub(prompt) / 2)
        .max(window / 16)
        .max(16)
}
