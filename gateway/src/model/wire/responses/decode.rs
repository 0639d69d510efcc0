use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::errors::failure::Failure;
use crate::model::wire::decode::{
    Decoder, MAX_PARTS, Step, StreamedText, cut_short, normalise, parse, too_many_parts, usage_of,
};
use crate::transcript::{Reply, ReplyItem, StopReason, ToolCall, Usage};

const MESSAGE_SEPARATOR: &str = "\n\n";

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default)]
    r#type: Cow<'a, str>,
    #[serde(default)]
    output_index: usize,
    delta: Option<&'a RawValue>,
    #[serde(default)]
    item: Value,
    /// It repeats the request's instructions and tools, so it is parsed only at the end.
    response: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ending {
    output: Value,
    usage: Value,
    incomplete_details: Value,
    error: Value,
}

enum Item {
    Message {
        /// The range of the reply's text that this message holds.
        range: Range<usize>,
        phase: Option<String>,
    },
    Call(ToolCall, StreamedText),
    /// `None` until its encrypted content arrives, because it cannot be sent back without that.
    Reasoning(Option<Value>),
}

#[derive(Default)]
pub struct Events {
    text: StreamedText,
    items: BTreeMap<usize, Item>,
    other_bytes: usize,
    is_refusal: bool,
    stop_reason: Option<StopReason>,
    usage: Option<Usage>,
}

impl Decoder for Events {
    fn decode(&mut self, data: &str, on_text: &mut dyn FnMut(&str)) -> Result<Step, Failure> {
        let event: Event = parse(data)?;
        let (index, start) = (event.output_index, self.text.text.len());
        let mut step = Step::Progress;
        match (event.r#type.strip_prefix("response."), event.delta) {
            (Some(kind @ ("output_text.delta" | "refusal.delta")), Some(delta)) => {
                self.is_refusal |= kind == "refusal.delta";
                self.write(index, |text| _ = text.push(delta));
            }
            (Some("function_call_arguments.delta"), Some(delta)) => {
                if let Some(Item::Call(_, arguments)) = self.items.get_mut(&index) {
                    self.other_bytes += arguments.push(delta).len();
                }
            }
            (Some("output_item.added"), _) => self.take_item(index, &event.item, false),
            (Some("output_item.done"), _) => self.take_item(index, &event.item, true),
            (Some(kind @ ("completed" | "incomplete" | "failed")), _) => {
                self.end(kind, parse(event.response.map_or("{}", RawValue::get))?)?;
                step = Step::End;
            }
            (Some(_), delta) => self.other_bytes += delta.map_or(0, |it| it.get().len()),
            (None, _) if event.r#type == "keepalive" => {}
            (None, _) => step = Step::Unknown,
        }
        if self.items.len() > MAX_PARTS {
            return Err(too_many_parts());
        }
        if self.text.text.len() > start {
            on_text(&self.text.text[start..]);
        }
        Ok(step)
    }

    fn size(&self) -> usize {
        self.text.text.len() + self.other_bytes
    }

    fn is_complete(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn finish(self) -> Result<Reply, Failure> {
        let mut reply = Reply::of_text(self.text.text);
        reply.usage = self.usage;
        reply.stop_reason = match self.stop_reason.ok_or_else(cut_short)? {
            _ if self.is_refusal => StopReason::Refusal,
            reason => reason,
        };
        let order = self.items.into_values().filter_map(|item| match item {
            Item::Message {
                range: Range { start, end },
                phase,
            } => Some(ReplyItem::Text { start, end, phase }),
            Item::Call(mut call, arguments) => {
                call.arguments = arguments.text;
                reply.tool_calls.push(call);
                Some(ReplyItem::Call)
            }
            Item::Reasoning(item) => item.map(|item| ReplyItem::Encrypted { item }),
        });
        let order: Vec<_> = order.collect();
        let is_needed = |item: &ReplyItem| {
            matches!(
                item,
                ReplyItem::Encrypted { .. } | ReplyItem::Text { phase: Some(_), .. }
            )
        };
        if order.iter().any(is_needed) {
            reply.replay.get_or_insert_default().order = order;
        }
        normalise(reply)
    }
}

impl Events {
    fn message(&mut self, index: usize) -> Option<(&mut Range<usize>, &mut Option<String>)> {
        match self.items.entry(index).or_insert(Item::Message {
            range: 0..0,
            phase: None,
        }) {
            Item::Message { range, phase } => Some((range, phase)),
            _ => None,
        }
    }

    /// Adds text to the message at `index`. A blank line separates it from the previous message.
    fn write(&mut self, index: usize, add: impl FnOnce(&mut StreamedText)) {
        let range = self.message(index).map(|(range, _)| range.clone());
        let begun = range.filter(|range| range.end > 0);
        let text = &mut self.text.text;
        if begun.is_none() && !text.is_empty() && !text.ends_with(MESSAGE_SEPARATOR) {
            *text += MESSAGE_SEPARATOR;
        }
        let start = begun.map_or(self.text.text.len(), |range| range.start);
        add(&mut self.text);
        let end = self.text.text.len();
        if let Some((range, _)) = self.message(index) {
            *range = start..end;
        }
    }

    /// A finished item has its full content, which is used if no deltas came.
    fn take_item(&mut self, index: usize, item: &Value, is_done: bool) {
        let text = |key: &str| item[key].as_str().unwrap_or_default().to_owned();
        match item["type"].as_str() {
            Some("message") => {
                let Some((range, phase)) = self.message(index) else {
                    return;
                };
                *phase = item["phase"].as_str().map(str::to_owned).or(phase.take());
                if is_done && range.end == 0 {
                    for part in item["content"].as_array().into_iter().flatten() {
                        self.is_refusal |= part["refusal"].is_string();
                        let said = part["text"].as_str().or(part["refusal"].as_str());
                        self.write(index, |text| text.text += said.unwrap_or_default());
                    }
                }
            }
            Some("function_call") => {
                let mut arguments = StreamedText::default();
                arguments.text = text("arguments");
                if let Some(Item::Call(_, streamed)) = self.items.remove(&index)
                    && arguments.text.is_empty()
                {
                    arguments = streamed;
                }
                let call = ToolCall::new(text("call_id"), text("name"), "");
                self.other_bytes += call.id.len() + call.name.len() + arguments.text.len();
                self.items.insert(index, Item::Call(call, arguments));
            }
            Some("reasoning") => {
                let content =
                    Some(text("encrypted_content")).filter(|it| is_done && !it.is_empty());
                let summary = item["summary"].as_array().cloned().unwrap_or_default();
                let kept = content.map(|content| json!({"type": "reasoning", "id": text("id"), "summary": summary, "encrypted_content": content}));
                self.other_bytes += kept.as_ref().map_or(0, |it| it.to_string().len());
                self.items.insert(index, Item::Reasoning(kept));
            }
            _ => {}
        }
    }

    fn end(&mut self, kind: &str, ending: Ending) -> Result<(), Failure> {
        self.usage = usage_of(&ending.usage, "input_tokens", "output_tokens");
        if kind == "failed" {
            return Err(Failure::of_event(&ending.error));
        }
        if self.items.is_empty() {
            let output = ending.output.as_array().into_iter().flatten();
            for (index, item) in output.enumerate() {
                self.take_item(index, item, true);
            }
        }
        self.stop_reason = Some(match (kind, ending.incomplete_details["reason"].as_str()) {
            ("completed", _) => StopReason::Stop,
            (_, Some("content_filter")) => StopReason::Refusal,
            _ => StopReason::Length,
        });
        Ok(())
    }
}
