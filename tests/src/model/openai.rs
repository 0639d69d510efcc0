//! OpenAI's chat completions: what it refuses, and how it streams.

use serde_json::{Value, json};

use super::answer::Event;
use super::makers::{self, THOUGHT_SIGNATURE};
use super::rules::{check_name, check_params, check_schema, non_empty, require};
use crate::text_of;

const PARAMS: [&str; 21] = [
    "model",
    "messages",
    "stream",
    "stream_options",
    "max_completion_tokens",
    "max_tokens",
    "temperature",
    "reasoning_effort",
    "reasoning",
    "thinking",
    "enable_thinking",
    "chat_template_kwargs",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "top_p",
    "frequency_penalty",
    "presence_penalty",
    "seed",
    "stop",
    "response_format",
];

pub fn check(body: &Value) -> Result<(), String> {
    check_params(body, &PARAMS)?;
    if let Some(tools) = body.get("tools") {
        for tool in non_empty(tools, "tools")? {
            check_name(&tool["function"]["name"])?;
            check_schema(&tool["function"]["parameters"])?;
        }
    }
    check_messages(non_empty(&body["messages"], "messages")?)?;
    makers::check_chat(body)
}

fn check_messages(messages: &[Value]) -> Result<(), String> {
    let mut unanswered: Vec<&Value> = Vec::new();
    for message in messages {
        let role = message["role"].as_str().unwrap_or_default();
        require(
            role == "tool" || unanswered.is_empty(),
            "a tool call has no result",
        )?;
        let content = &message["content"];
        match (role, message.get("tool_calls")) {
            ("system" | "developer" | "user", None) => {
                require(
                    content.is_string() || content.is_array(),
                    "a message has no content",
                )?;
            }
            ("assistant", None) => {
                require(
                    !text_of(message).trim().is_empty(),
                    "an empty assistant turn",
                )?;
            }
            ("assistant", Some(calls)) => {
                for call in non_empty(calls, "tool_calls")? {
                    check_name(&call["function"]["name"])?;
                    require(
                        call["function"]["arguments"].is_string(),
                        "arguments are no string",
                    )?;
                    let is_new = call["id"].is_string() && !unanswered.contains(&&call["id"]);
                    require(is_new, "a tool call has no id of its own")?;
                    unanswered.push(&call["id"]);
                }
            }
            ("tool", None) => {
                let call = unanswered
                    .iter()
                    .position(|id| **id == message["tool_call_id"]);
                unanswered.remove(call.ok_or("a tool result has no call")?);
            }
            _ => return Err(format!("an invalid message of role {role:?}")),
        }
    }
    require(unanswered.is_empty(), "a tool call has no result")?;
    let is_prefill = messages.last().is_some_and(|it| it["role"] == "assistant");
    require(!is_prefill, "the last turn is the assistant's")
}

pub struct Encoder {
    wants_usage: bool,
    signs_calls: bool,
    calls: usize,
}

impl Encoder {
    pub fn new(body: &Value) -> Self {
        Self {
            wants_usage: body["stream_options"]["include_usage"] == true,
            signs_calls: body["model"]
                .as_str()
                .is_some_and(|it| it.starts_with("gemini")),
            calls: 0,
        }
    }

    pub fn encode(&mut self, event: Event) -> String {
        let chunk = |choices: Value, usage: Value| {
            let chunk = json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": choices, "usage": usage});
            format!("data: {chunk}\n\n")
        };
        let choice = |delta: Value, reason: Option<&str>| {
            chunk(
                json!([{"index": 0, "delta": delta, "finish_reason": reason}]),
                Value::Null,
            )
        };
        match event {
            Event::Text(text) => choice(json!({"content": text}), None),
            Event::Reasoning(text) => choice(json!({"reasoning_content": text}), None),
            Event::Signature(_) => String::new(),
            Event::Call {
                id,
                name,
                arguments,
            } => {
                let function = json!({"name": name, "arguments": arguments});
                let mut call = json!({"index": self.calls, "id": id, "type": "function", "function": function});
                if self.signs_calls && self.calls == 0 {
                    call["extra_content"] =
                        json!({"google": {"thought_signature": THOUGHT_SIGNATURE}});
                }
                self.calls += 1;
                choice(json!({"tool_calls": [call]}), None)
            }
            Event::Finish { usage, is_cut_off } => {
                let usage = usage.filter(|_| self.wants_usage).map(|(input, output)| {
                    let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
                    chunk(json!([]), usage)
                });
                let reason = match (is_cut_off, self.calls) {
                    (true, _) => "length",
                    (false, 0) => "stop",
                    (false, _) => "tool_calls",
                };
                choice(json!({}), Some(reason)) + &usage.unwrap_or_default() + "data: [DONE]\n\n"
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompts_that_real_providers_refuse_are_refused() {
        let user = json!({"role": "user", "content": "hi"});
        let said = |text| json!({"role": "assistant", "content": text});
        let function = json!({"name": "look", "arguments": "{}"});
        let call = json!({"role": "assistant", "tool_calls": [{"id": "1", "function": function}]});
        let result = json!({"role": "tool", "tool_call_id": "1", "content": "seen"});
        for (messages, valid) in [
            (json!([user, said("hello"), user]), true),
            (json!([user, call, result]), true),
            (json!([]), false),
            (json!([user, said(" "), user]), false),
            (json!([user, said("hello")]), false),
            (json!([user, call, user, result]), false),
            (json!([user, result]), false),
        ] {
            let body = json!({"model": "m", "stream": true, "messages": messages});
            assert_eq!(check(&body).is_ok(), valid, "{messages}");
        }
        assert!(check(&json!({"model": "m", "messages": [user]})).is_err());
    }
}
