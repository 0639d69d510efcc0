//! What to change in a request that a provider has refused, going by the words of the refusal.

use super::error::{Failure, FailureKind};
use super::profile::Flag::{self, *};
use super::profile::Profile;
use super::prompt::{Prompt, room_for_answer};
use super::wording;

/// A smaller cap than this is not worth an answer.
const MIN_CAP: u64 = 256;
/// A smaller number in an error may be its HTTP status.
const MIN_STATED_CAP: u64 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    Set(Flag),
    Clear(Flag),
    MaxOutput(u64),
    Cap(u64),
    MaxTools(usize),
    WithoutTool(String),
}
use Remedy::*;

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

/// The first that matches and changes the request is tried.
#[rustfmt::skip]
const BY_WORDS: &[(&[&str], Remedy)] = &[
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

impl Remedy {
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

    /// Whether it is about the server, and not about this one request.
    pub fn is_lasting(&self) -> bool {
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

/// What might help, the likeliest first.
pub fn candidates(failure: &Failure, sent: &Prompt<'_>) -> Vec<Remedy> {
    let said = &failure.said;
    let mut found = Vec::new();
    if failure.kind == FailureKind::ContextLength {
        found.extend(smaller_cap(said, sent).map(Cap));
        return found;
    }
    let is_unknown_path = matches!(failure.status, Some(404 | 405 | 501));
    if is_unknown_path && !wording::says(said, &["model", "deployment"]) {
        found.push(Clear(Responses));
    }
    // llama.cpp reports a chat template's objection as 500, and OpenRouter a model without tools as 404.
    if failure.kind != FailureKind::Unknown
        || !matches!(failure.status, Some(400 | 404 | 422 | 500))
    {
        return found;
    }
    let largest_below = |limit: u64| wording::numbers(said).filter(|it| *it < limit).max();
    if let Some(cap) = sent.max_tokens.filter(|_| wording::names_cap(said)) {
        let stated = largest_below(cap).filter(|it| *it >= MIN_STATED_CAP);
        let guessed = Some(cap / 4).filter(|it| *it >= MIN_CAP && wording::says_too_much(said));
        found.extend(stated.or(guessed).map(MaxOutput));
    }
    if said.contains("tools")
        && wording::says_too_much(said)
        && !wording::says(said, &["tools[", "tools."])
    {
        found.extend(largest_below(sent.tools.len() as u64).map(|it| MaxTools(it as usize)));
    }
    let by_words = BY_WORDS
        .iter()
        .filter(|(words, _)| wording::says(said, words));
    found.extend(by_words.map(|(_, remedy)| remedy.clone()));
    let blamed = blamed_tool(said, sent);
    if blamed.is_some() || wording::says(said, SCHEMA_WORDS) {
        found.push(Set(BasicSchemas));
        found.extend(blamed.map(WithoutTool));
        found.push(Set(NoExternalTools));
    }
    // Whatever the words, the cause may be in the history, where it would fail every later turn too.
    if failure.is_objection() {
        found.push(Set(CallsAsText));
    }
    found
}

/// For a prompt that would fit, if the room asked for the answer were not counted with it.
fn smaller_cap(said: &str, sent: &Prompt<'_>) -> Option<u64> {
    let counts_cap = wording::is_over_minute_limit(said)
        || (sent.max_tokens.is_some() && wording::names_cap(said));
    let limit = wording::stated_limit(said).unwrap_or(sent.profile.window);
    let prompt = sent.request.estimated_tokens();
    let halved = sent.max_tokens.map_or(u64::MAX, |cap| cap / 2);
    let cap = room_for_answer(limit, prompt).min(halved).min(limit / 4);
    (counts_cap && prompt < limit / 4 * 3 && cap >= MIN_CAP).then_some(cap)
}

/// The MCP tool that a refusal names, or gives the index of.
fn blamed_tool(said: &str, sent: &Prompt<'_>) -> Option<String> {
    let index = ["function_declarations[", "tools[", "tools."]
        .iter()
        .find_map(|start| {
            let (_, rest) = said.split_once(start)?;
            rest.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse::<usize>()
                .ok()
        });
    let external = sent.tools.iter().filter(|tool| tool.is_external);
    let named = external.filter(|tool| said.contains(&tool.name.to_lowercase()));
    let tool = named
        .max_by_key(|tool| tool.name.len())
        .or(index.and_then(|at| sent.tools.get(at)))?;
    tool.is_external.then(|| tool.name.clone())
}
