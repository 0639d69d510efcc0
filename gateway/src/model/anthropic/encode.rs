use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::body::body;
use crate::model::profile::Flag;
use crate::model::prompt::Prompt;
use crate::model::turns::{Part, Piece, Turn};
use crate::transcript::Reasoning;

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

/// The prompt's turns must alternate.
pub fn encode(prompt: &Prompt<'_>) -> String {
    let mut settings = json!({"model": prompt.id, "stream": true});
    let mut messages: Vec<Message<'_>> = Vec::new();
    for turn in &prompt.turns.0 {
        let (role, blocks) = match turn {
            Turn::System(text) => {
                settings["system"] =
                    json!([{"type": "text", "text": text, "cache_control": cache_mark()}]);
                continue;
            }
            Turn::User(parts) => ("user", parts.iter().map(user_block).collect()),
            Turn::Assistant(answer) => (
                "assistant",
                answer.pieces.iter().filter_map(assistant_block).collect(),
            ),
            Turn::ToolResult {
                call_id,
                text,
                is_error,
                ..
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
    settings["max_tokens"] = prompt.max_tokens.into();
    set_thinking(&mut settings, prompt, &messages);
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter();
        settings["tools"] = tools.map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})).collect();
    }
    body(&settings, "messages", &messages)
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

fn set_thinking(settings: &mut Value, prompt: &Prompt<'_>, messages: &[Message<'_>]) {
    if prompt.thinking.is_none() {
        return;
    }
    if prompt.turns_thinking_off() {
        if prompt.has(Flag::OffBetweenTools) {
            settings["thinking"] = json!({"type": "between_tools"});
        } else if prompt.has(Flag::ThinksByDefault) {
            settings["thinking"] = json!({"type": "disabled"});
        }
    } else if prompt.has(Flag::AdaptiveThinking) {
        settings["thinking"] = json!({"type": "adaptive"});
        if let Some(effort) = prompt.effort() {
            settings["output_config"] = json!({"effort": effort});
        }
    } else {
        // `max_tokens` covers thinking and answer together.
        let total = prompt.max_tokens.unwrap_or_default();
        let budget = prompt
            .thinking_tokens()
            .min(total - prompt.answer_tokens().min(total / 4));
        if budget >= MIN_THINKING_BUDGET && may_think(messages) {
            settings["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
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

fn assistant_block<'a>(piece: &'a Piece<'_>) -> Option<Block<'a>> {
    Some(match piece {
        Piece::Text { text, .. } => Block::Text { text },
        Piece::Call(call) => Block::ToolUse {
            id: &call.id,
            name: &call.name,
            input: serde_json::from_str(&call.arguments).unwrap_or_default(),
        },
        Piece::Reasoning(Reasoning::Signed { text, signature }) if !signature.is_empty() => {
            Block::Thinking {
                thinking: text,
                signature,
            }
        }
        Piece::Reasoning(Reasoning::Redacted { data }) => Block::RedactedThinking { data },
        Piece::Reasoning(_) | Piece::Encrypted(_) | Piece::Details(_) => return None,
    })
}
