use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use claw_config::ThinkingLevel;
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::body::body;
use crate::model::turns::{Answer, Part, Turn, Turns};
use crate::model::{Model, Request};
use crate::transcript::Reasoning;

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: UserContent<'a>,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(flatten)]
        reasoning: BTreeMap<&'a str, &'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Value>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum UserContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

pub fn encode(model: &Model, request: &Request<'_>, turns: Turns<'_>) -> String {
    let mut settings =
        json!({"model": model.id, "stream": true, "stream_options": {"include_usage": true}});
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            json!({"type": "function", "function": function})
        });
        settings["tools"] = tools.collect();
    }
    if let Some(cap) = request.max_tokens.into_iter().chain(model.max_tokens).min() {
        // OpenAI's reasoning models refuse the old name, and many other servers know no other.
        let is_openai = model.provider == "openai" || is_reasoning_model(&model.id);
        settings[if is_openai {
            "max_completion_tokens"
        } else {
            "max_tokens"
        }] = cap.into();
    }
    if let Some(effort) = request.thinking.filter(|_| model.reasons).and_then(effort) {
        settings["reasoning_effort"] = effort.into();
    }
    body(&settings, &Vec::from_iter(turns.0.iter().map(message)))
}

/// OpenAI's o-series, and GPT from version 5 on.
pub fn is_reasoning_model(id: &str) -> bool {
    let version = |prefix| id.strip_prefix(prefix)?.chars().next()?.to_digit(10);
    version("o").is_some() || (version("gpt-") >= Some(5) && !id.contains("-chat"))
}

/// Only these three are known to every server.
fn effort(level: ThinkingLevel) -> Option<&'static str> {
    match level {
        ThinkingLevel::Off | ThinkingLevel::Adaptive => None,
        ThinkingLevel::Minimal | ThinkingLevel::Low => Some("low"),
        ThinkingLevel::Medium => Some("medium"),
        ThinkingLevel::High | ThinkingLevel::Xhigh | ThinkingLevel::Max => Some("high"),
    }
}

fn message<'a>(turn: &'a Turn<'_>) -> Message<'a> {
    match turn {
        Turn::System(content) => Message::System { content },
        Turn::User(parts) => Message::User {
            content: user_content(parts),
        },
        Turn::Assistant(answer) => assistant_message(answer),
        Turn::ToolResult { call_id, text, .. } => Message::Tool {
            tool_call_id: call_id,
            content: text,
        },
    }
}

/// A plain string where one will do, since text-only servers take nothing else.
fn user_content<'a>(parts: &'a [Part<'_>]) -> UserContent<'a> {
    if let [Part::Text(text)] = parts {
        return UserContent::Text(text.as_ref().into());
    }
    let texts = parts.iter().map(|part| match part {
        Part::Text(text) => Some(text.as_ref()),
        Part::Image(_) => None,
    });
    if let Some(texts) = texts.collect::<Option<Vec<&str>>>() {
        return UserContent::Text(texts.join("\n\n").into());
    }
    let parts = parts.iter().map(|part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => {
            let mut url = format!("data:{};base64,", image.mime_type);
            BASE64_STANDARD.encode_string(image.bytes, &mut url);
            json!({"type": "image_url", "image_url": {"url": url}})
        }
    });
    UserContent::Parts(parts.collect())
}

fn assistant_message<'a>(answer: &'a Answer<'_>) -> Message<'a> {
    let reasoning = answer
        .reasoning
        .iter()
        .filter_map(|reasoning| match reasoning {
            Reasoning::Plain { field, text } => Some((field.as_str(), text.as_str())),
            _ => None,
        });
    let calls = answer.calls.iter().map(|call| {
        json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
    });
    Message::Assistant {
        content: (!answer.text.is_empty()).then_some(&answer.text),
        reasoning: reasoning.collect(),
        tool_calls: calls.collect(),
    }
}
