//! A run's result as a chat completion, or as the chunks of one.

use axum::body::Bytes;
use serde_json::{Value, json};

use super::request::Delivery;
use crate::service::RunResult;
use crate::transcript::{ANSWER_SEPARATOR, Answer, Reply, StopReason, Usage};

pub const DONE: &str = "data: [DONE]\n\n";

/// The reply as the client gets it: its text, and only the calls that are the client's to make.
pub fn reply_of(result: &RunResult, delivery: &Delivery) -> Reply {
    let last = result.replies.last().map(|it| &it.reply);
    let calls = last.iter().flat_map(|it| &it.tool_calls);
    let shown = match delivery.is_stream && !delivery.is_structured {
        true => &result.replies[..],
        false => &result.replies[result.replies.len().saturating_sub(1)..],
    };
    let texts = shown
        .iter()
        .flat_map(paragraphs)
        .filter(|it| !it.is_empty());
    Reply {
        text: Vec::from_iter(texts).join(ANSWER_SEPARATOR),
        tool_calls: calls
            .filter(|it| delivery.tool_names.contains(&it.name))
            .cloned()
            .collect(),
        stop_reason: last.map(|it| it.stop_reason).unwrap_or_default(),
        ..Reply::default()
    }
}

fn paragraphs(answer: &Answer) -> Vec<String> {
    let files = answer.files.iter().map(|it| {
        format!(
            "{}: {}",
            it.file_name.as_deref().unwrap_or("File"),
            it.url()
        )
    });
    [answer.shown_text()].into_iter().chain(files).collect()
}

pub fn finish_reason(reply: &Reply) -> &'static str {
    match reply.stop_reason {
        _ if !reply.tool_calls.is_empty() => "tool_calls",
        StopReason::Length => "length",
        StopReason::Refusal => "content_filter",
        _ => "stop",
    }
}

/// Of all the run's replies together.
pub fn usage(result: &RunResult) -> Value {
    let sum = |count: fn(&Usage) -> u64| {
        let each = result
            .replies
            .iter()
            .filter_map(|it| it.reply.usage.as_ref());
        each.map(count).fold(0, u64::saturating_add)
    };
    let (total, output) = (sum(Usage::total), sum(|it| it.output));
    json!({
        "prompt_tokens": total - output,
        "completion_tokens": output,
        "total_tokens": total,
        "prompt_tokens_details": {"cached_tokens": sum(|it| it.cache_read)},
    })
}

pub fn calls(reply: &Reply) -> Vec<Value> {
    let calls = reply.tool_calls.iter();
    calls.map(|it| json!({"id": it.id, "type": "function", "function": {"name": it.name, "arguments": it.arguments}})).collect()
}

pub fn completion(id: &str, model: &str, result: &RunResult, reply: &Reply) -> Bytes {
    let content = Some(&reply.text).filter(|it| !it.is_empty() || reply.tool_calls.is_empty());
    let mut message = json!({"role": "assistant", "content": content, "refusal": null});
    if !reply.tool_calls.is_empty() {
        message["tool_calls"] = calls(reply).into();
    }
    let completion = json!({
        "id": id,
        "object": "chat.completion",
        "created": result.accepted_at / 1000,
        "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason(reply)}],
        "usage": usage(result),
    });
    completion.to_string().into()
}

/// Writes the events of one stream.
pub struct Chunks {
    /// What every chunk starts with.
    head: String,
}

impl Chunks {
    pub fn new(id: &str, model: &str, created: i64) -> Self {
        let head = format!(
            r#"data: {{"id":{},"object":"chat.completion.chunk","created":{created},"model":{}"#,
            json!(id),
            json!(model)
        );
        Self { head }
    }

    pub fn delta(&self, delta: &Value, finish_reason: Option<&str>) -> String {
        let (head, finish_reason) = (&self.head, json!(finish_reason));
        format!(
            "{head},\"choices\":[{{\"index\":0,\"delta\":{delta},\"finish_reason\":{finish_reason}}}]}}\n\n"
        )
    }

    pub fn usage(&self, usage: &Value) -> String {
        format!("{},\"choices\":[],\"usage\":{usage}}}\n\n", self.head)
    }
}
