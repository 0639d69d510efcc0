use base64::prelude::{BASE64_STANDARD, Engine};
use claw_config::ThinkingLevel;
use serde_json::{Value, json};

use crate::model::turns::{Answer, Part, Turn, Turns};
use crate::model::{Model, Request};
use crate::transcript::Reasoning;

pub fn encode(model: &Model, request: &Request, turns: Turns<'_>) -> String {
    let mut body =
        json!({"model": model.id, "stream": true, "stream_options": {"include_usage": true}});
    body["messages"] = turns.0.into_iter().map(message).collect();
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            json!({"type": "function", "function": function})
        });
        body["tools"] = tools.collect();
    }
    if let Some(cap) = request.max_tokens.into_iter().chain(model.max_tokens).min() {
        // OpenAI's reasoning models refuse the old name, and many other servers know no other.
        let is_openai = model.provider == "openai" || is_reasoning_model(&model.id);
        body[if is_openai {
            "max_completion_tokens"
        } else {
            "max_tokens"
        }] = cap.into();
    }
    if let Some(effort) = request.thinking.filter(|_| model.reasons).and_then(effort) {
        body["reasoning_effort"] = effort.into();
    }
    body.to_string()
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

fn message(turn: Turn<'_>) -> Value {
    match turn {
        Turn::System(text) => json!({"role": "system", "content": text}),
        Turn::User(parts) => {
            let mut message = json!({"role": "user"});
            message["content"] = user_content(&parts);
            message
        }
        Turn::Assistant(answer) => assistant_message(answer),
        Turn::ToolResult { call_id, text, .. } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": text})
        }
    }
}

/// A plain string where one will do, since text-only servers take nothing else.
fn user_content(parts: &[Part<'_>]) -> Value {
    let texts = parts.iter().map(|part| match part {
        Part::Text(text) => Some(text.as_ref()),
        Part::Image(_) => None,
    });
    if let Some(texts) = texts.collect::<Option<Vec<&str>>>() {
        return texts.join("\n\n").into();
    }
    let parts = parts.iter().map(|part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => {
            let mut url = format!("data:{};base64,", image.mime_type);
            BASE64_STANDARD.encode_string(&image.bytes, &mut url);
            json!({"type": "image_url", "image_url": {"url": url}})
        }
    });
    parts.collect()
}

fn assistant_message(answer: Answer<'_>) -> Value {
    let mut message =
        json!({"role": "assistant", "content": (!answer.text.is_empty()).then_some(answer.text)});
    for reasoning in answer.reasoning {
        if let Reasoning::Plain { field, text } = reasoning {
            message[field] = text.as_str().into();
        }
    }
    if !answer.calls.is_empty() {
        let calls = answer.calls.iter().map(|call| {
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
        });
        message["tool_calls"] = calls.collect();
    }
    message
}
