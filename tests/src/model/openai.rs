//! OpenAI's chat completions: what it refuses, and how it streams.

use serde_json::{Value, json};

use super::answer::Event;
use super::rules::{check_name, check_params, non_empty, require};
use crate::text_of;

const PARAMS: [&str; 11] = [
    "model",
    "messages",
    "stream",
    "stream_options",
    "max_completion_tokens",
    "max_tokens",
    "temperature",
    "reasoning_effort",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
];

pub fn check(body: &Value) -> Result<(), String> {
    check_params(body, &PARAMS)?;
    if let Some(tools) = body.get("tools") {
        for tool in non_empty(tools, "tools")? {
            check_name(&tool["function"]["name"])?;
            require(
                tool["function"]["parameters"].is_object(),
                "a tool has no schema",
            )?;
        }
    }
    check_messages(non_empty(&body["messages"], "messages")?)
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

/// `calls` counts the answer's tool calls so far.
pub fn encode(event: Event, wants_usage: bool, calls: &mut usize) -> String {
    let chunk = |choices: Value, usage: Value| {
        let object = "chat.completion.chunk";
        let chunk = json!({"id": "c", "object": object, "choices": choices, "usage": usage});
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
            let call = json!({"index": *calls, "id": id, "type": "function", "function": function});
            *calls += 1;
            choice(json!({"tool_calls": [call]}), None)
        }
        Event::Finish { usage } => {
            let usage = usage.filter(|_| wants_usage).map(|(input, output)| {
                chunk(
                    json!([]),
                    json!({"prompt_tokens": input, "completion_tokens": output}),
                )
            });
            let reason = if *calls > 0 { "tool_calls" } else { "stop" };
            choice(json!({}), Some(reason)) + &usage.unwrap_or_default() + "data: [DONE]\n\n"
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
