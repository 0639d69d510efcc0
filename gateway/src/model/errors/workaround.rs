//! Chooses what to change in a request that a provider refused, from the words of its error.

use super::failure::Failure;
use super::phrases;
use crate::domain::ErrorKind;
use crate::model::capabilities::profile::Flag::{self, *};
use crate::model::capabilities::profile::Profile;
use crate::model::prompt::{Prompt, room_for_answer};

/// A lower limit on tokens would leave no room for a useful answer.
const MIN_CAP: u64 = 256;
/// A smaller number in an error may be its HTTP status.
const MIN_STATED_CAP: u64 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum Workaround {
    Set(Flag),
    Clear(Flag),
    MaxOutput(u64),
    Cap(u64),
    MaxTools(usize),
    WithoutTool(String),
}
use Workaround::*;

const SCHEMA_WORDS: &[&str] = &[
    "schema",
    "function_declarations",
    ".parameters",
    "tools[",
    "tools.",
    "grammar",
    "invalid tool",
    "invalid function",
];

/// Phrases in an error, and the workaround for each. The first that matches and changes the request
/// is tried.
#[rustfmt::skip]
const BY_PHRASE: &[(&[&str], Workaround)] = &[
    (&["responses api", "operationnotsupported", "operation is unsupported"], Clear(Responses)),
    (&["tools with reasoning"], Set(NoEffortWithTools)),
    (&["v1/responses", "responses api"], Set(Responses)),
    (&["not support tools", "support tool use", "not support function call", "tools param requires", "--enable-auto-tool-choice", "tool calling is not supported", "tools is not supported", "tools are not supported", "function calling is not"], Set(NoTools)),
    (&["stream_options", "include_usage"], Set(NoStreamOptions)),
    (&["max_completion_tokens"], Set(MaxCompletionTokens)),
    (&["max_completion_tokens"], Clear(MaxCompletionTokens)),
    (&["thought_signature", "thought signature"], Set(SignedCalls)),
    (&["extra_content"], Clear(SignedCalls)),
    (&["must be passed back", "reasoning_content is missing", "missing `reasoning_content`", "missing reasoning_content"], Set(ReasoningOnAnswers)),
    (&["reasoning_content"], Clear(ReasoningOnAnswers)),
    (&["different conversation"], Set(BindsThinking)),
    (&["reasoning summar", "reasoning.summary"], Set(NoReasoningSummary)),
    (&["encrypted content is not supported", "'include'"], Set(NoEncryptedReasoning)),
    (&["thinking.type.adaptive", "'adaptive'"], Set(AdaptiveThinking)),
    (&["disabled", "between_tools", "'none'"], Set(AlwaysThinks)),
    (&["effort", "output_config"], Set(NoEffort)),
    (&["effort", "enable_thinking", "thinking level", "support thinking", "budget_tokens", "thinking.type", "'thinking'", "\"thinking\"", "'reasoning'", "unsupported value"], Set(NoThinkingSetting)),
    (&["thinking", "signature", "reasoning", "encrypted", "rs_"], Set(NoEarlierReasoning)),
    (&["length of 9", "tool call id"], Set(NineCharacterIds)),
    (&["function_response.name"], Set(NamedResults)),
    (&["alternat", "consecutive", "successive", "adjacent", "role", "system message", "template"], Set(Alternates)),
    (&["system role", "role 'system'", "'system' with", "system message", "developer instruction"], Set(NoSystemRole)),
    (SCHEMA_WORDS, Set(BasicSchemas)),
];

impl Workaround {
    pub fn apply(&self, profile: &mut Profile) {
        match self {
            Set(flag) => profile.set(*flag, true),
            Clear(flag) => profile.set(*flag, false),
            MaxOutput(tokens) => profile.max_output = Some(*tokens),
            Cap(tokens) => profile.cap = Some(*tokens),
            MaxTools(count) => profile.max_tools = *count,
            WithoutTool(name) => profile.refused_tools.push(name.clone()),
        }
    }

    /// Whether it applies to every request to the server, and so is worth remembering.
    pub fn is_about_server(&self) -> bool {
        !matches!(
            self,
            Cap(_)
                | Set(NoEarlierReasoning
                    | NoEffort
                    | NoThinkingSetting
                    | NoExternalTools
                    | CallsAsText)
        )
    }

    /// Whether this would undo or repeat `earlier`.
    pub fn revisits(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Set(flag) | Clear(flag), Set(other) | Clear(other)) => flag == other,
            (Cap(_), Cap(_)) => true,
            _ => self == earlier,
        }
    }
}

/// The workarounds that might help, the likeliest first.
pub fn candidates(failure: &Failure, sent: &Prompt<'_>) -> Vec<Workaround> {
    let text = &failure.error_text;
    if failure.kind == ErrorKind::ContextLength {
        return Vec::from_iter(smaller_cap(text, sent).map(Cap));
    }
    let mut found = Vec::new();
    let is_unknown_path = matches!(failure.status, Some(404 | 405 | 501));
    if is_unknown_path && !phrases::has_any(text, &["model", "deployment"]) {
        found.push(Clear(Responses));
    }
    // llama.cpp sends 500 for a template's error, and OpenRouter 404 for a model without tools.
    if failure.kind != ErrorKind::Unknown || !matches!(failure.status, Some(400 | 404 | 422 | 500))
    {
        return found;
    }
    let largest_below = |limit: u64| phrases::numbers(text).filter(|it| *it < limit).max();
    if let Some(cap) = sent.max_tokens.filter(|_| phrases::mentions_cap(text)) {
        let stated = largest_below(cap).filter(|it| *it >= MIN_STATED_CAP);
        let guessed = Some(cap / 4).filter(|it| *it >= MIN_CAP && phrases::mentions_excess(text));
        found.extend(stated.or(guessed).map(MaxOutput));
    }
    if text.contains("tools")
        && phrases::mentions_excess(text)
        && !phrases::has_any(text, &["tools[", "tools."])
    {
        found.extend(largest_below(sent.tools.len() as u64).map(|it| MaxTools(it as usize)));
    }
    let by_phrase = BY_PHRASE
        .iter()
        .filter(|(words, _)| phrases::has_any(text, words));
    found.extend(by_phrase.map(|(_, workaround)| workaround.clone()));
    let blamed = blamed_tool(text, sent);
    if blamed.is_some() || phrases::has_any(text, SCHEMA_WORDS) {
        found.push(Set(BasicSchemas));
        found.extend(blamed.map(WithoutTool));
        found.push(Set(NoExternalTools));
    }
    // The cause may be an earlier tool call, which would make every later turn fail too.
    if failure.is_rejection() {
        found.push(Set(CallsAsText));
    }
    found
}

/// A lower `max_tokens`, for a prompt that overflows only because that limit is counted with it.
fn smaller_cap(text: &str, sent: &Prompt<'_>) -> Option<u64> {
    let counts_cap = phrases::is_over_minute_limit(text)
        || (sent.max_tokens.is_some() && phrases::mentions_cap(text));
    let limit = phrases::stated_limit(text).unwrap_or(sent.profile.window);
    let prompt = sent.request.estimated_tokens();
    let halved = sent.max_tokens.map_or(u64::MAX, |cap| cap / 2);
    let cap = room_for_answer(limit, prompt).min(halved).min(limit / 4);
    (counts_cap && prompt < limit / 4 * 3 && cap >= MIN_CAP).then_some(cap)
}

/// The MCP tool that a refusal names, or gives the index of.
fn blamed_tool(text: &str, sent: &Prompt<'_>) -> Option<String> {
    let mut starts = ["function_declarations[", "tools[", "tools."].into_iter();
    let index = starts.find_map(|start| {
        let (_, rest) = text.split_once(start)?;
        let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse::<usize>().ok()
    });
    let external = sent.tools.iter().filter(|tool| tool.is_external);
    let named = external.filter(|tool| text.contains(&tool.name.to_lowercase()));
    let tool = named
        .max_by_key(|tool| tool.name.len())
        .or(index.and_then(|at| sent.tools.get(at)))?;
    tool.is_external.then(|| tool.name.clone())
}
