//! OpenAI's Responses API without stored state: what it refuses, and how it streams.

use serde_json::{Value, json};

use super::answer::Event;
use super::makers::check_effort;
use super::rules::{check_name, check_params, check_schema, list, non_empty, require};

const PARAMS: [&str; 14] = [
    "model",
    "stream",
    "store",
    "instructions",
    "input",
    "tools",
    "max_output_tokens",
    "reasoning",
    "include",
    "temperature",
    "top_p",
    "text",
    "tool_choice",
    "parallel_tool_calls",
];

pub fn check(body: &Value) -> Result<(), String> {
    check_params(body, &PARAMS)?;
    require(body["store"] == false, "this organisation stores nothing")?;
    let model = body["model"].as_str().unwrap_or_default();
    check_effort(model, &body["reasoning"]["effort"])?;
    let asks_for_reasoning = body.get("reasoning").or(body.get("include")).is_some();
    require(
        !model.starts_with("gpt-4") || !asks_for_reasoning,
        "this model does not reason",
    )?;
    require(
        body["max_output_tokens"].as_u64().is_none_or(|it| it >= 16),
        "max_output_tokens is below 16",
    )?;
    for tool in list(&body["tools"]) {
        check_name(&tool["name"])?;
        check_schema(&tool["parameters"])?;
        require(
            tool["type"] == "function" && tool["strict"] == false,
            "the schema is not valid for strict mode",
        )?;
    }
    let input = non_empty(&body["input"], "input")?;
    let mut unanswered = Vec::new();
    for (position, item) in input.iter().enumerate() {
        match (
            item["type"].as_str().unwrap_or("message"),
            item["role"].as_str(),
        ) {
            ("message", Some(role)) => {
                let kinds: &[&str] = if role == "assistant" {
                    &["output_text"]
                } else {
                    &["input_text", "input_image"]
                };
                let is_valid = |part: &Value| {
                    kinds.iter().any(|kind| part["type"] == *kind)
                        && (part["text"].is_string() || part["image_url"].is_string())
                };
                require(
                    item["content"].is_string()
                        || non_empty(&item["content"], "content")?.iter().all(is_valid),
                    "invalid content",
                )?;
            }
            ("reasoning", None) => {
                require(
                    item["encrypted_content"].is_string() && item["summary"].is_array(),
                    "reasoning item not found",
                )?;
                let next = input.get(position + 1).unwrap_or(&Value::Null);
                let is_followed = next["role"] == "assistant"
                    || next["type"] == "function_call"
                    || next["type"] == "reasoning";
                require(
                    is_followed,
                    "reasoning was provided without its required following item",
                )?;
            }
            ("function_call", None) => {
                check_name(&item["name"])?;
                check_name(&item["call_id"])?;
                require(item["arguments"].is_string(), "arguments are no string")?;
                unanswered.push(&item["call_id"]);
            }
            ("function_call_output", None) => {
                let call = unanswered.iter().position(|id| **id == item["call_id"]);
                unanswered.remove(call.ok_or("No tool call found for function call output")?);
            }
            (kind, _) => return Err(format!("an invalid item of type {kind:?}")),
        }
    }
    require(
        unanswered.is_empty(),
        "No tool output found for function call",
    )
}

/// Opens and closes output items around a script's events.
#[derive(Default)]
pub struct Encoder {
    encrypts: bool,
    output: Vec<Value>,
    open: Option<Value>,
    sequence: usize,
    frames: String,
}

impl Encoder {
    pub fn new(body: &Value) -> Self {
        Self {
            encrypts: body["include"][0] == "reasoning.encrypted_content",
            ..Self::default()
        }
    }

    pub fn encode(&mut self, event: Event) -> String {
        if self.sequence == 0 {
            self.frame("created", json!({"response": self.response("in_progress")}));
        }
        match event {
            Event::Text(text) => {
                if self.enter(
                    "message",
                    json!({"role": "assistant", "status": "in_progress", "content": []}),
                ) {
                    let part = json!({"type": "output_text", "text": "", "annotations": []});
                    self.about_item(
                        "content_part.added",
                        json!({"content_index": 0, "part": part}),
                    );
                    self.open.as_mut().unwrap()["content"] = json!([part]);
                }
                let whole = &mut self.open.as_mut().unwrap()["content"][0]["text"];
                *whole = format!("{}{text}", whole.as_str().unwrap()).into();
                self.about_item(
                    "output_text.delta",
                    json!({"content_index": 0, "delta": text, "logprobs": []}),
                );
            }
            Event::Reasoning(text) => {
                self.enter("reasoning", json!({"summary": []}));
                self.open.as_mut().unwrap()["summary"] =
                    json!([{"type": "summary_text", "text": text}]);
                self.about_item(
                    "reasoning_summary_text.delta",
                    json!({"summary_index": 0, "delta": text}),
                );
            }
            Event::Signature(content) => {
                self.enter("reasoning", json!({"summary": []}));
                self.open.as_mut().unwrap()["encrypted_content"] =
                    self.encrypts.then_some(content).into();
                self.close("final_answer");
            }
            Event::Call {
                id,
                name,
                arguments,
            } => {
                self.enter(
                    "function_call",
                    json!({"call_id": id, "name": name, "arguments": ""}),
                );
                self.about_item("function_call_arguments.delta", json!({"delta": arguments}));
                self.open.as_mut().unwrap()["arguments"] = arguments.into();
                self.close("commentary");
            }
            Event::Finish { usage, is_cut_off } => {
                self.close("final_answer");
                let status = if is_cut_off {
                    "incomplete"
                } else {
                    "completed"
                };
                let mut response = self.response(status);
                response["incomplete_details"] = is_cut_off
                    .then(|| json!({"reason": "max_output_tokens"}))
                    .into();
                response["usage"] = usage.map(|(input, output)| json!({
                    "input_tokens": input, "output_tokens": output, "total_tokens": input + output,
                    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0},
                })).into();
                self.frame(status, json!({"response": response}));
            }
        }
        std::mem::take(&mut self.frames)
    }

    fn response(&self, status: &str) -> Value {
        json!({
            "id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "status": status,
            "output": self.output, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        })
    }

    /// Returns whether it began a new item.
    fn enter(&mut self, kind: &str, mut item: Value) -> bool {
        if self.open.as_ref().is_some_and(|open| open["type"] == kind) {
            return false;
        }
        self.close("commentary");
        (item["type"], item["id"]) = (kind.into(), format!("{kind}_{}", self.output.len()).into());
        self.frame(
            "output_item.added",
            json!({"output_index": self.output.len(), "item": item}),
        );
        self.open = Some(item);
        true
    }

    fn close(&mut self, phase: &str) {
        if let Some(mut item) = self.open.take() {
            if item["type"] == "message" {
                (item["status"], item["phase"]) = ("completed".into(), phase.into());
            }
            self.frame(
                "output_item.done",
                json!({"output_index": self.output.len(), "item": item}),
            );
            self.output.push(item);
        }
    }

    fn about_item(&mut self, name: &str, mut data: Value) {
        data["item_id"] = self.open.as_ref().unwrap()["id"].clone();
        data["output_index"] = self.output.len().into();
        self.frame(name, data);
    }

    fn frame(&mut self, name: &str, mut data: Value) {
        (data["type"], data["sequence_number"]) =
            (format!("response.{name}").into(), self.sequence.into());
        self.sequence += 1;
        self.frames += &format!("event: response.{name}\ndata: {data}\n\n");
    }
}
