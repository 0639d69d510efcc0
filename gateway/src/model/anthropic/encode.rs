use base64::prelude::{BASE64_STANDARD, Engine};
use claw_config::ThinkingLevel;
use serde_json::{Value, json};

use crate::model::turns::{Answer, Part, Turn, Turns};
use crate::model::{Model, Request};
use crate::transcript::Reasoning;

const DEFAULT_ANSWER_TOKENS: u64 = 8192;
/// Every Claude model that thinks can write this many tokens.
const DEFAULT_TOTAL_TOKENS: u64 = 32_000;
const MIN_THINKING_BUDGET: u64 = 1024;
/// The newest user turn is written to the cache, and the one before it is read from there.
const CACHED_USER_TURNS: usize = 2;

/// `turns` must alternate.
pub fn encode(model: &Model, request: &Request, turns: Turns<'_>) -> String {
    let mut body = json!({"model": model.id, "stream": true});
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    for turn in turns.0 {
        let (role, blocks) = match turn {
            Turn::System(text) => {
                body["system"] =
                    json!([{"type": "text", "text": text, "cache_control": cache_mark()}]);
                continue;
            }
            Turn::User(parts) => ("user", parts.iter().map(user_block).collect()),
            Turn::Assistant(answer) => ("assistant", assistant_blocks(&answer)),
            Turn::ToolResult {
                call_id,
                text,
                is_error,
            } => {
                let text = if text.trim().is_empty() {
                    "(no output)"
                } else {
                    text
                };
                (
                    "user",
                    vec![
                        json!({"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": is_error}),
                    ],
                )
            }
        };
        match messages.last_mut() {
            Some((last_role, earlier)) if *last_role == role => earlier.extend(blocks),
            _ => messages.push((role, blocks)),
        }
    }
    let user_turns = messages
        .iter_mut()
        .rev()
        .filter(|(role, _)| *role == "user");
    for block in user_turns
        .take(CACHED_USER_TURNS)
        .filter_map(|(_, blocks)| blocks.last_mut())
    {
        block["cache_control"] = cache_mark();
    }
    let thinking = request.thinking.filter(|_| model.reasons);
    set_limits(&mut body, model, request, thinking, may_think(&messages));
    let messages = messages.into_iter().map(|(role, blocks)| {
        Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
    });
    body["messages"] = messages.collect();
    if !request.tools.is_empty() {
        let tools = request.tools.iter();
        body["tools"] = tools.map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})).collect();
    }
    body.to_string()
}

pub fn is_reasoning_model(id: &str) -> bool {
    version(id) >= (3, 7)
}

/// `claude-opus-4-6` is (4, 6), and `claude-sonnet-4-20250514` is (4, 0).
fn version(id: &str) -> (u8, u8) {
    let name = id.split_once("claude").map_or("", |(_, name)| name);
    let mut numbers = name.split(['-', '.']).filter_map(|part| part.parse().ok());
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// With a thinking budget, a round of tool calls under way must have begun with thinking.
fn may_think(messages: &[(&str, Vec<Value>)]) -> bool {
    let answers = messages
        .iter()
        .rev()
        .filter(|(role, _)| *role == "assistant")
        .map(|(_, blocks)| blocks);
    let round = answers.take_while(|blocks| blocks.iter().any(|block| block["type"] == "tool_use"));
    round.last().is_none_or(|blocks| {
        blocks[0]["type"] == "thinking" || blocks[0]["type"] == "redacted_thinking"
    })
}

/// `max_tokens` covers thinking and answer together.
fn set_limits(
    body: &mut Value,
    model: &Model,
    request: &Request,
    thinking: Option<ThinkingLevel>,
    may_think: bool,
) {
    let (budget, effort) = match thinking.unwrap_or(ThinkingLevel::Off) {
        ThinkingLevel::Off => (0, None),
        ThinkingLevel::Minimal => (MIN_THINKING_BUDGET, Some("low")),
        ThinkingLevel::Low => (2048, Some("low")),
        ThinkingLevel::Medium => (8192, Some("medium")),
        ThinkingLevel::Adaptive => (8192, None),
        ThinkingLevel::High => (16_384, Some("high")),
        ThinkingLevel::Xhigh => (24_576, Some("high")),
        ThinkingLevel::Max => (24_576, Some("max")),
    };
    let answer = request
        .max_tokens
        .or(model.max_tokens)
        .unwrap_or(DEFAULT_ANSWER_TOKENS);
    let total = answer
        .saturating_add(budget)
        .min(model.max_tokens.unwrap_or(DEFAULT_TOTAL_TOKENS));
    body["max_tokens"] = total.into();
    // From 4.6 on, effort takes the place of a budget.
    if budget > 0 && version(&model.id) >= (4, 6) {
        body["thinking"] = json!({"type": "adaptive"});
        if let Some(effort) = effort {
            body["output_config"] = json!({"effort": effort});
        }
        return;
    }
    let budget = budget.min(total.saturating_sub(answer.min(total / 4)));
    if may_think && budget >= MIN_THINKING_BUDGET {
        body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
    }
}

fn cache_mark() -> Value {
    json!({"type": "ephemeral"})
}

fn user_block(part: &Part<'_>) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => {
            let data = BASE64_STANDARD.encode(&image.bytes);
            json!({"type": "image", "source": {"type": "base64", "media_type": image.mime_type, "data": data}})
        }
    }
}

fn assistant_blocks(answer: &Answer<'_>) -> Vec<Value> {
    let thinking = answer
        .reasoning
        .iter()
        .filter_map(|reasoning| match reasoning {
            Reasoning::Signed { text, signature } if !signature.is_empty() => {
                Some(json!({"type": "thinking", "thinking": text, "signature": signature}))
            }
            Reasoning::Redacted { data } => {
                Some(json!({"type": "redacted_thinking", "data": data}))
            }
            _ => None,
        });
    let text =
        (!answer.text.trim().is_empty()).then(|| json!({"type": "text", "text": answer.text}));
    let calls = answer.calls.iter().map(|call| {
        let input: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
    });
    thinking.chain(text).chain(calls).collect()
}
