use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::Schema;
use crate::model::capabilities::profile::Flag;
use crate::model::prompt::Prompt;
use crate::model::prompt::turns::{AnswerPart, Turn, UserPart};
use crate::model::wire::body::body;
use crate::model::wire::generation::set_generation;
use crate::transcript::Reasoning;

const MIN_THINKING_BUDGET: u64 = 1024;
/// The newest user turn is written to the cache, and the one before it is read from there.
const CACHED_USER_TURNS: usize = 2;

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<CacheableBlock<'a>>,
}

#[derive(Serialize)]
struct CacheableBlock<'a> {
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
#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Schema,
}

pub fn encode(prompt: &Prompt<'_>) -> String {
    let mut settings = json!({"model": prompt.id, "stream": true});
    let mut messages: Vec<Message<'_>> = Vec::new();
    for turn in &prompt.turns {
        let (role, blocks) = match turn {
            Turn::System(text) => {
                settings["system"] =
                    json!([{"type": "text", "text": text, "cache_control": cache_mark()}]);
                continue;
            }
            Turn::User(parts) => ("user", parts.iter().map(user_block).collect()),
            Turn::Assistant(answer) => (
                "assistant",
                answer.parts.iter().filter_map(assistant_block).collect(),
            ),
            Turn::ToolResult {
                call_id,
                text,
                is_error,
                ..
            } => {
                let is_blank = text.trim().is_empty();
                let result = Block::ToolResult {
                    tool_use_id: call_id,
                    content: if is_blank { "(no output)" } else { text },
                    is_error: *is_error,
                };
                ("user", vec![result])
            }
        };
        let blocks = blocks.into_iter().map(|block| CacheableBlock {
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
    let user_turns = messages.iter_mut().rev().filter(|it| it.role == "user");
    for message in user_turns.take(CACHED_USER_TURNS) {
        if let Some(last) = message.content.last_mut() {
            last.cache_control = Some(cache_mark());
        }
    }
    settings["max_tokens"] = prompt.max_tokens.into();
    // The API refuses to think before a call that is demanded.
    if !prompt
        .request
        .generation
        .is_some_and(|it| it.tool_choice.demands_call())
    {
        set_thinking(&mut settings, prompt, &messages);
    }
    set_generation(&mut settings, prompt);
    let tools = prompt.tools.iter().map(|tool| Tool {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.parameters,
    });
    body(&settings, tools.collect(), "messages", &messages)
}

/// The API refuses a thinking budget during a round of tool calls that began without thinking.
fn may_think(messages: &[Message<'_>]) -> bool {
    let is_call = |block: &CacheableBlock<'_>| matches!(block.block, Block::ToolUse { .. });
    let answers = messages.iter().rev().filter(|it| it.role == "assistant");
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
        let available = total - prompt.answer_tokens().min(total / 4);
        let budget = prompt.thinking_tokens().min(available);
        if budget >= MIN_THINKING_BUDGET && may_think(messages) {
            settings["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
    }
}

fn cache_mark() -> Value {
    json!({"type": "ephemeral"})
}

fn user_block<'a>(part: &'a UserPart<'_>) -> Block<'a> {
    match part {
        UserPart::Text(text) => Block::Text { text },
        UserPart::Image(image) => Block::Image {
            source: json!({"type": "base64", "media_type": image.mime_type, "data": BASE64_STANDARD.encode(image.bytes)}),
        },
    }
}

fn assistant_block<'a>(part: &'a AnswerPart<'_>) -> Option<Block<'a>> {
    Some(match part {
        AnswerPart::Text { text, .. } => Block::Text { text },
        AnswerPart::Call(call) => Block::ToolUse {
            id: &call.id,
            name: &call.name,
            input: serde_json::from_str(&call.arguments).unwrap_or_default(),
        },
        AnswerPart::Reasoning(Reasoning::Signed { text, signature }) if !signature.is_empty() => {
            Block::Thinking {
                thinking: text,
                signature,
            }
        }
        AnswerPart::Reasoning(Reasoning::Redacted { data }) => Block::RedactedThinking { data },
        AnswerPart::Reasoning(_) | AnswerPart::Encrypted(_) | AnswerPart::Details(_) => {
            return None;
        }
    })
}
