use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::errors::failure::Failure;
use crate::model::errors::phrases;
use crate::model::wire::decode::{
    Decoder, MAX_PARTS, Step, StreamedText, cut_short, normalise, parse, too_many_parts, usage_of,
    window_exceeded,
};
use crate::transcript::{Reasoning, Replay, Reply, StopReason, ToolCall, Usage};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Value>,
    error: Option<Value>,
    /// MiniMax reports errors here.
    base_resp: Option<Value>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// From a server that does not stream.
    message: Option<Delta<'a>>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<&'a RawValue>,
    reasoning_content: Option<&'a RawValue>,
    reasoning: Option<&'a RawValue>,
    reasoning_text: Option<&'a RawValue>,
    #[serde(default)]
    reasoning_details: Value,
    tool_calls: Option<Vec<Fragment<'a>>>,
}

/// An item of a `content` that is a list.
#[derive(Deserialize)]
struct ContentPart<'a> {
    r#type: Option<String>,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    #[serde(default, rename = "isReasoning")]
    is_reasoning: bool,
}

#[derive(Deserialize)]
struct Fragment<'a> {
    index: Option<i64>,
    id: Option<String>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    name: Option<String>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: StreamedText,
    extra: Option<Value>,
}

impl PartialCall {
    /// Whether a fragment starts a new call. Some servers repeat or omit indexes and ids.
    fn is_followed_by(&self, id: &str, name: &str, arguments: Option<&RawValue>) -> bool {
        if name.is_empty() || self.name.is_empty() {
            return false;
        }
        let has_other_id = !id.is_empty() && !self.id.is_empty() && id != self.id;
        let opens_object = arguments
            .is_some_and(|json| json.get().trim_start_matches(['"', ' ']).starts_with('{'));
        let so_far = self.arguments.text.trim_end();
        let is_closed =
            || so_far.ends_with('}') && serde_json::from_str::<IgnoredAny>(so_far).is_ok();
        // Some servers open a call with `{}`, and send its real arguments afterwards.
        let is_new = name != self.name || (opens_object && so_far != "{}");
        has_other_id || (is_new && is_closed())
    }
}

#[derive(Default)]
pub struct Chunks {
    text: StreamedText,
    reasoning: StreamedText,
    reasoning_field: Option<&'static str>,
    details: Vec<Value>,
    calls: Vec<PartialCall>,
    /// The size of `calls` and `details`.
    other_bytes: usize,
    is_refusal: bool,
    stop_reason: Option<StopReason>,
    is_done: bool,
    usage: Option<Usage>,
}

impl Decoder for Chunks {
    fn decode(&mut self, data: &str, on_text: &mut dyn FnMut(&str)) -> Result<Step, Failure> {
        if data.trim() == "[DONE]" {
            self.is_done = true;
            return Ok(Step::End);
        }
        let chunk: Chunk = parse(data)?;
        let usage = chunk
            .usage
            .and_then(|it| usage_of(&it, "prompt_tokens", "completion_tokens"));
        self.usage = usage.or(self.usage);
        let choice = chunk.choices.into_iter().flatten().next();
        let in_choice = choice.as_ref().and_then(|choice| choice.error.as_ref());
        let error = chunk.error.as_ref().or(in_choice);
        let error = error.map(|error| json!({"error": error}));
        let mut errors = error.iter().chain(&chunk.base_resp);
        if let Some(error) = errors.find(|it| phrases::is_error(it)) {
            return Err(Failure::of_event(error));
        }
        let Some(choice) = choice else {
            return Ok(usage.map_or(Step::Unknown, |_| Step::Nothing));
        };
        let before = (self.size(), self.stop_reason);
        let is_first = before.0 == 0;
        if let Some(delta) = choice.delta.or(choice.message.filter(|_| is_first)) {
            self.take_delta(delta, on_text)?;
        }
        self.stop_reason = match choice.finish_reason.as_deref() {
            None | Some("") => self.stop_reason,
            Some("model_context_window_exceeded") if self.text.text.is_empty() => {
                return Err(window_exceeded());
            }
            Some(
                "length"
                | "model_length"
                | "max_tokens"
                | "MAX_TOKENS"
                | "model_context_window_exceeded",
            ) => Some(StopReason::Length),
            Some("content_filter") => Some(StopReason::Refusal),
            Some(reason @ ("error" | "abort" | "insufficient_system_resource")) => {
                let problem = format!("stopped with the reason {reason:?}");
                return Err(Failure::transient(problem));
            }
            Some(_) => Some(StopReason::Stop),
        };
        Ok(if before == (self.size(), self.stop_reason) {
            Step::Nothing
        } else {
            Step::Progress
        })
    }

    fn size(&self) -> usize {
        self.text.text.len() + self.reasoning.text.len() + self.other_bytes
    }

    fn is_complete(&self) -> bool {
        self.stop_reason.is_some() || (self.is_done && self.size() > 0)
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn finish(self) -> Result<Reply, Failure> {
        if !self.is_complete() {
            return Err(cut_short());
        }
        let reasoning = self.reasoning_field.map(|field| Reasoning::Plain {
            field: field.to_owned(),
            text: self.reasoning.text,
        });
        let calls = self.calls.into_iter().map(|call| ToolCall {
            id: call.id,
            name: call.name,
            arguments: call.arguments.text,
            extra: call.extra,
        });
        let replay = Replay {
            details: self.details,
            ..Replay::default()
        };
        normalise(Reply {
            text: self.text.text,
            reasoning: reasoning.into_iter().collect(),
            tool_calls: calls.collect(),
            stop_reason: match self.is_refusal {
                true => StopReason::Refusal,
                false => self.stop_reason.unwrap_or_default(),
            },
            usage: self.usage,
            replay: (!replay.details.is_empty()).then(|| replay.into()),
            ..Reply::default()
        })
    }
}

impl Chunks {
    fn take_delta(
        &mut self,
        delta: Delta<'_>,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<(), Failure> {
        let reasoning = [
            ("reasoning_content", delta.reasoning_content),
            ("reasoning", delta.reasoning),
            ("reasoning_text", delta.reasoning_text),
        ];
        // A server may send the same text under two names.
        let mut added = reasoning
            .into_iter()
            .filter(|(_, json)| json.is_some_and(|json| !self.reasoning.push(json).is_empty()));
        let first_field = added.next().map(|(field, _)| field);
        self.reasoning_field = self.reasoning_field.or(first_field);

        if let Value::Array(details) = delta.reasoning_details {
            for detail in details {
                self.take_detail(detail);
            }
        }

        let start = self.text.text.len();
        match delta.content {
            Some(json) if json.get().starts_with('[') => {
                for part in parse::<Vec<ContentPart>>(json.get())? {
                    let is_answer =
                        !part.is_reasoning && matches!(part.r#type.as_deref(), None | Some("text"));
                    if let Some(text) = part.text.filter(|_| is_answer) {
                        self.text.push(text);
                    }
                }
            }
            Some(json) => _ = self.text.push(json),
            None => {}
        }
        if let Some(json) = delta.refusal {
            self.is_refusal |= !self.text.push(json).is_empty();
        }
        if self.text.text.len() > start {
            on_text(&self.text.text[start..]);
        }
        let mut fragments = delta.tool_calls.into_iter().flatten();
        fragments.try_for_each(|fragment| self.take_fragment(fragment))
    }

    /// OpenRouter streams the text of one detail in many pieces, and its signature in the last.
    fn take_detail(&mut self, detail: Value) {
        self.other_bytes += detail.to_string().len();
        let continues = |last: &&mut Value| {
            let has_text = last["text"].is_string() || last["summary"].is_string();
            has_text && last["type"] == detail["type"] && last["index"] == detail["index"]
        };
        match (self.details.last_mut().filter(continues), detail) {
            (Some(last), Value::Object(mut fields)) => {
                fields.retain(|_, value| !value.is_null() && value != "");
                for (key, value) in fields {
                    match (key.as_str(), &mut last[&key], value) {
                        ("text" | "summary", Value::String(text), Value::String(more)) => {
                            *text += &more
                        }
                        (_, slot, value) => *slot = value,
                    }
                }
            }
            (_, detail) => self.details.push(detail),
        }
    }

    fn take_fragment(&mut self, fragment: Fragment<'_>) -> Result<(), Failure> {
        let Function { name, arguments } = fragment.function.unwrap_or_default();
        let (id, name) = (fragment.id.unwrap_or_default(), name.unwrap_or_default());
        let has_index =
            |call: &PartialCall| fragment.index.is_none() || call.index == fragment.index;
        let has_id = |call: &PartialCall| has_index(call) && !id.is_empty() && call.id == id;
        let by_id = self.calls.iter().rposition(has_id);
        let position = match by_id.or_else(|| self.calls.iter().rposition(has_index)) {
            Some(position) if !self.calls[position].is_followed_by(&id, &name, arguments) => {
                position
            }
            _ if self.calls.len() == MAX_PARTS => return Err(too_many_parts()),
            _ => {
                self.calls.push_mut(PartialCall::default()).index = fragment.index;
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[position];
        let size = |call: &PartialCall| call.id.len() + call.name.len() + call.arguments.text.len();
        let before = size(call);
        if call.id.is_empty() {
            call.id = id;
        }
        if let Some(extra) = fragment.extra_content {
            self.other_bytes += extra.to_string().len();
            call.extra = Some(extra);
        }
        if call.name != name {
            call.name += &name;
        }
        match arguments {
            Some(json) if json.get().starts_with('"') => _ = call.arguments.push(json),
            Some(json) => call.arguments.text += json.get(),
            None => {}
        }
        self.other_bytes += size(call) - before;
        Ok(())
    }
}
