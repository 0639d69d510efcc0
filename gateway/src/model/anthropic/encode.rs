use base64::prelude::{BASE64_STANDARD, Engine};
use claw_config::ThinkingLevel;
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::body::body;
use crate::model::turns::{Answer, Part, Turn, Turns};
use crate::model::{Model, Request};
use crate::transcript::Reasoning;

const DEFAULT_ANSWER_TOKENS: u64 = 8192;
/// Every Claude model that thinks can write this many tokens.
const DEFAULT_TOTAL_TOKENS: u64 = 32_000;
const MIN_THINKING_BUDGET: u64 = 1024;
/// The newest user turn is written to the cache, and the one before it is read from there.
const CACHED_USER_TURNS: usize = 2;

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Value,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a str,
    },
    RedactedThinking {
        data: &'a str,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: Value,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: &'a str,
        is_error: bool,
    },
}

/// `turns` must alternate.
pub fn encode(model: &Model, request: &Request<'_>, turns: Turns<'_>) -> String {
    let mut settings = json!({"model": model.id, "stream": true});
    let mut messages: Vec<Message<'_>> = Vec::new();
    for turn in &turns.0 {
        let (role, blocks) = match turn {
            Turn::System(text) => {
                settings["system"] =
                    json!([{"type": "text", "text": text, "cache_control": cache_mark()}]);
                continue;
            }
            Turn::User(parts) => ("user", parts.iter().map(user_block).collect()),
            Turn::Assistant(answer) => ("assistant", assistant_blocks(answer)),
            Turn::ToolResult {
                call_id,
                text,
                is_error,
            } => {
                let result = Block::ToolResult {
                    tool_use_id: call_id,
                    content: if text.trim().is_empty() {
                        "(no output)"
                    } else {
                        text
                    },
                    is_error: *is_error,
                };
                ("user", vec![result])
            }
        };
        let blocks = blocks.into_iter().map(|block| Marked {
            block,
            cache_control: None,
        });
        match messages.last_mut() {
            Some(earlier) if earlier.role == role => earlier.content.extend(blocks),
            _ => messages.push(Message {
                role,
                content: blocks.collect(),
            }),
        }
    }
    let user_turns = messages
        .iter_mut()
        .rev()
        .filter(|message| message.role == "user");
    for last in user_turns
        .take(CACHED_USER_TURNS)
        .filter_map(|message| message.content.last_mut())
    {
        last.cache_control = Some(cache_mark());
    }
    let thinking = request.thinking.filter(|_| model.reasons);
    set_limits(
        &mut settings,
        model,
        request,
        thinking,
        may_think(&messages),
    );
    if !request.tools.is_empty() {
        let tools = request.tools.iter();
        settings["tools"] = tools.map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})).collect();
    }
    body(&settings, &messages)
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
fn may_think(messages: &[Message<'_>]) -> bool {
    let is_call = |marked: &Marked<'_>| matches!(marked.block, Block::ToolUse { .. });
    let answers = messages
        .iter()
        .rev()
        .filter(|message| message.role == "assistant");
    let round = answers.take_while(|answer| answer.content.iter().any(is_call));
    round.last().is_none_or(|answer| {
        matches!(
            answer.content[0].block,
            Block::Thinking { .. } | Block::RedactedThinking { .. }
        )
    })
}

/// `max_tokens` covers thinking and answer together.
fn set_limits(
    settings: &mut Value,
    model: &Model,
    request: &Request<'_>,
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
    settings["max_tokens"] = total.into();
    // From 4.6 on, effort takes the place of a budget.
    if budget > 0 && version(&model.id) >= (4, 6) {
        settings["thinking"] = json!({"type": "adaptive"});
        if let Some(effort) = effort {
            settings["output_config"] = json!({"effort": effort});
        }
        return;
    }
    let budget = budget.min(total.saturating_sub(answer.min(total / 4)));
    if may_think && budget >= MIN_THINKING_BUDGET {
        settings["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
    }
}

fn cache_mark() -> Value {
    json!({"type": "ephemeral"})
}

fn user_block<'a>(part: &'a Part<'_>) -> Block<'a> {
    match part {
        Part::Text(text) => Block::Text { text },
        Part::Image(image) => Block::Image {
            source: json!({"type": "base64", "media_type": image.mime_type, "data": BASE64_STANDARD.encode(image.bytes)}),
        },
    }
}

fn assistant_blocks<'a>(answer: &'a Answer<'_>) -> Vec<Block<'a>> {
    let thinking = answer
        .reasoning
        .iter()
        .filter_map(|reasoning| match reasoning {
            Reasoning::Signed { text, signature } if !signature.is_empty() => {
                Some(Block::Thinking {
                    thinking: text,
                    signature,
                })
            }
            Reasoning::Redacted { data } => Some(Block::RedactedThinking { data }),
            _ => None,
        });
    let text = (!answer.text.trim().is_empty()).then_some(Block::Text { text: &answer.text });
    let calls = answer.calls.iter().map(|call| Block::ToolUse {
        id: &call.id,
        name: &call.name,
        input: serde_json::from_str(&call.arguments).unwrap_or_default(),
    });
    thinking.chain(text).chain(calls).collect()
}
