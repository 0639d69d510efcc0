//! Anthropic's Messages: what it refuses, and how it streams.

use std::collections::HashSet;

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::answer::Event;
use super::claude::{self, BOUND_SIGNATURE};
use super::rules::{check_name, check_params, check_schema, list, non_empty, require};

const PARAMS: [&str; 12] = [
    "model",
    "messages",
    "stream",
    "system",
    "max_tokens",
    "temperature",
    "thinking",
    "output_config",
    "tools",
    "tool_choice",
    "top_p",
    "stop_sequences",
];
const MOST_CACHE_MARKS: usize = 4;
/// What every answer reports as read from the cache, and written to it.
pub const CACHE_USAGE: (u64, u64) = (7, 5);

pub fn check(headers: &HeaderMap, body: &Value) -> Result<(), String> {
    require(
        headers.contains_key("anthropic-version"),
        "no anthropic-version",
    )?;
    check_params(body, &PARAMS)?;
    let max_tokens = body["max_tokens"].as_u64().ok_or("no max_tokens")?;
    if body["thinking"]["type"] == "enabled" {
        let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
        require(
            (1024..max_tokens).contains(&budget),
            "an invalid budget_tokens",
        )?;
    }
    if let Some(tools) = body.get("tools") {
        for tool in non_empty(tools, "tools")? {
            check_name(&tool["name"])?;
            check_schema(&tool["input_schema"])?;
        }
    }
    claude::check(body)?;
    let marks = body.to_string().matches("\"cache_control\":").count();
    require(marks <= MOST_CACHE_MARKS, "too many cache_control marks")?;
    check_messages(non_empty(&body["messages"], "messages")?)
}

fn check_messages(messages: &[Value]) -> Result<(), String> {
    let (mut unanswered, mut ids) = (Vec::new(), HashSet::new());
    for (message, role) in messages
        .iter()
        .zip(["user", "assistant"].into_iter().cycle())
    {
        require(
            message["role"] == role,
            "roles must alternate, from the user's",
        )?;
        for block in non_empty(&message["content"], "content")? {
            let kind = block["type"].as_str().unwrap_or_default();
            let is_filled = |field: &Value| field.as_str().is_some_and(|it| !it.trim().is_empty());
            let may_come = role == "assistant" || kind == "tool_result" || unanswered.is_empty();
            require(may_come, "results must come first")?;
            match (role, kind) {
                (_, "text") => require(is_filled(&block["text"]), "an empty text block")?,
                ("user", "image") => {
                    require(is_filled(&block["source"]["data"]), "an empty image")?
                }
                ("assistant", "thinking") => {
                    require(is_filled(&block["signature"]), "unsigned thinking")?
                }
                ("assistant", "redacted_thinking") => {
                    require(is_filled(&block["data"]), "no data")?
                }
                ("assistant", "tool_use") => {
                    check_name(&block["name"])?;
                    check_name(&block["id"])?;
                    require(block["input"].is_object(), "input is no object")?;
                    require(
                        ids.insert(block["id"].as_str()),
                        "tool_use ids must be unique",
                    )?;
                    unanswered.push(&block["id"]);
                }
                ("user", "tool_result") => {
                    let call = unanswered
                        .iter()
                        .position(|id| **id == block["tool_use_id"]);
                    unanswered.remove(call.ok_or("a tool result has no call")?);
                }
                _ => return Err(format!("a {kind:?} block in a turn of the {role}")),
            }
        }
        require(
            role == "assistant" || unanswered.is_empty(),
            "a tool call has no result",
        )?;
    }
    require(messages.len() % 2 == 1, "the last turn is the assistant's")
}

/// Opens and closes content blocks around a script's events.
#[derive(Default)]
pub struct Encoder {
    /// What [`BOUND_SIGNATURE`] stands for in this answer.
    bound_signature: String,
    blocks: usize,
    open: Option<&'static str>,
    has_begun: bool,
    has_calls: bool,
    frames: String,
}

impl Encoder {
    pub fn new(body: &Value) -> Self {
        Self {
            bound_signature: claude::bound_signature(body, list(&body["messages"]).len()),
            ..Self::default()
        }
    }

    pub fn encode(&mut self, event: Event) -> String {
        if !std::mem::replace(&mut self.has_begun, true) {
            let usage = json!({
                "input_tokens": 1, "output_tokens": 1,
                "cache_read_input_tokens": CACHE_USAGE.0, "cache_creation_input_tokens": CACHE_USAGE.1,
            });
            self.frame(
                "message_start",
                json!({"message": {"id": "msg_1", "type": "message", "model": "scripted", "role": "assistant", "content": [], "usage": usage}}),
            );
            self.frame("ping", json!({}));
        }
        match event {
            Event::Text(text) => {
                self.enter("text", json!({"text": ""}));
                self.delta(json!({"type": "text_delta", "text": text}));
            }
            Event::Reasoning(text) => {
                self.enter("thinking", json!({"thinking": "", "signature": ""}));
                self.delta(json!({"type": "thinking_delta", "thinking": text}));
            }
            Event::Signature(signature) => {
                let signature = signature.replace(BOUND_SIGNATURE, &self.bound_signature);
                self.enter("thinking", json!({"thinking": "", "signature": ""}));
                self.delta(json!({"type": "signature_delta", "signature": signature}));
                self.close();
            }
            Event::Call {
                id,
                name,
                arguments,
            } => {
                self.has_calls = true;
                self.enter("tool_use", json!({"id": id, "name": name, "input": {}}));
                self.delta(json!({"type": "input_json_delta", "partial_json": arguments}));
                self.close();
            }
            Event::Finish { usage, is_cut_off } => {
                self.close();
                let reason = if is_cut_off {
                    "max_tokens"
                } else if self.has_calls {
                    "tool_use"
                } else {
                    "end_turn"
                };
                let usage = usage
                    .map(|(input, output)| json!({"input_tokens": input, "output_tokens": output}));
                self.frame(
                    "message_delta",
                    json!({"delta": {"stop_reason": reason}, "usage": usage}),
                );
                self.frame("message_stop", json!({}));
            }
        }
        std::mem::take(&mut self.frames)
    }

    fn enter(&mut self, kind: &'static str, mut block: Value) {
        if self.open != Some(kind) {
            self.close();
            (self.open, block["type"]) = (Some(kind), kind.into());
            self.frame(
                "content_block_start",
                json!({"index": self.blocks, "content_block": block}),
            );
        }
    }

    fn delta(&mut self, delta: Value) {
        self.frame(
            "content_block_delta",
            json!({"index": self.blocks, "delta": delta}),
        );
    }

    fn close(&mut self) {
        if self.open.take().is_some() {
            self.frame("content_block_stop", json!({"index": self.blocks}));
            self.blocks += 1;
        }
    }

    fn frame(&mut self, name: &str, mut data: Value) {
        data["type"] = name.into();
        self.frames += &format!("event: {name}\ndata: {data}\n\n");
    }
}
