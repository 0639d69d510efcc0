use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::errors::failure::Failure;
use crate::model::wire::decode::{
    Decoder, MAX_PARTS, Step, StreamedText, cut_short, normalise, parse, too_many_parts,
    window_exceeded,
};
use crate::transcript::{Reasoning, Reply, ReplyItem, StopReason, ToolCall, Usage};

/// The fields stay unparsed until the type is known, since unknown events may have any shape.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default)]
    r#type: Cow<'a, str>,
    #[serde(default)]
    index: usize,
    content_block: Option<&'a RawValue>,
    delta: Option<&'a RawValue>,
    #[serde(default)]
    message: Value,
    #[serde(default)]
    usage: Value,
    error: Option<Value>,
}

/// The start of a content block, or a delta of a block or of the message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    text: Option<&'a RawValue>,
    thinking: Option<&'a RawValue>,
    partial_json: Option<&'a RawValue>,
    input: Option<&'a RawValue>,
    signature: Option<String>,
    data: Option<String>,
    id: Option<String>,
    name: Option<String>,
    stop_reason: Option<String>,
}

enum Block {
    /// The range of the reply's text that this block holds.
    Text(Range<usize>),
    Thinking {
        text: StreamedText,
        signature: String,
    },
    Redacted(String),
    /// The call holds the arguments from the block's start, which are used if no deltas follow.
    Call(ToolCall, StreamedText),
}

#[derive(Default)]
pub struct Events {
    text: StreamedText,
    blocks: BTreeMap<usize, Block>,
    block_bytes: usize,
    stop_reason: Option<String>,
    is_done: bool,
    usage: Option<Usage>,
}

impl Decoder for Events {
    fn decode(&mut self, data: &str, on_text: &mut dyn FnMut(&str)) -> Result<Step, Failure> {
        let event: Event = parse(data)?;
        if let Some(error) = &event.error {
            return Err(Failure::of_event(error));
        }
        let json = event
            .content_block
            .or(event.delta)
            .map_or("{}", RawValue::get);
        let start = self.text.text.len();
        match event.r#type.as_ref() {
            "message_start" => self.take_usage(&event.message["usage"]),
            "content_block_start" => {
                self.block_bytes += json.len();
                self.start_block(event.index, parse(json)?)?;
            }
            "content_block_delta" => self.extend_block(event.index, parse(json)?),
            "message_delta" => {
                let stop_reason = parse::<Fields>(json)?.stop_reason;
                self.stop_reason = stop_reason.or(self.stop_reason.take());
                self.take_usage(&event.usage);
            }
            "message_stop" => {
                self.is_done = true;
                return Ok(Step::End);
            }
            // Hidden thinking sends only pings, so they count as progress until the run times out.
            "ping" if !self.is_complete() => {}
            "ping" | "content_block_stop" => return Ok(Step::Nothing),
            _ => return Ok(Step::Unknown),
        }
        if self.text.text.len() > start {
            on_text(&self.text.text[start..]);
        }
        Ok(Step::Progress)
    }

    fn size(&self) -> usize {
        self.text.text.len() + self.block_bytes
    }

    fn is_complete(&self) -> bool {
        self.is_done || self.stop_reason.is_some()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn finish(self) -> Result<Reply, Failure> {
        if !self.is_complete() {
            return Err(cut_short());
        }
        let stop_reason = match self.stop_reason.as_deref() {
            Some("model_context_window_exceeded") if self.text.text.is_empty() => {
                return Err(window_exceeded());
            }
            Some("max_tokens" | "model_context_window_exceeded") => StopReason::Length,
            Some("refusal") => StopReason::Refusal,
            _ => StopReason::Stop,
        };
        let mut reply = Reply {
            text: self.text.text,
            stop_reason,
            usage: self.usage,
            ..Reply::default()
        };
        let mut order = Vec::new();
        for block in self.blocks.into_values() {
            order.push(match block {
                Block::Text(Range { start, end }) => ReplyItem::Text {
                    start,
                    end,
                    phase: None,
                },
                Block::Thinking { signature, .. } if signature.is_empty() => continue,
                Block::Thinking { text, signature } => {
                    reply.reasoning.push(Reasoning::Signed {
                        text: text.text,
                        signature,
                    });
                    ReplyItem::Reasoning
                }
                Block::Redacted(data) => {
                    reply.reasoning.push(Reasoning::Redacted { data });
                    ReplyItem::Reasoning
                }
                Block::Call(mut call, deltas) => {
                    if !deltas.text.is_empty() || stop_reason == StopReason::Length {
                        call.arguments = deltas.text;
                    }
                    reply.tool_calls.push(call);
                    ReplyItem::Call
                }
            });
        }
        // The order is kept only if some thinking is not first, since it must be sent back in place.
        let is_thinking = |item: &&ReplyItem| **item == ReplyItem::Reasoning;
        if order
            .iter()
            .skip_while(is_thinking)
            .any(|it| is_thinking(&it))
        {
            reply.replay.get_or_insert_default().order = order;
        }
        normalise(reply)
    }
}

impl Events {
    fn start_block(&mut self, index: usize, mut fields: Fields<'_>) -> Result<(), Failure> {
        let block = match fields.r#type.as_ref() {
            "text" => Block::Text(self.text.text.len()..self.text.text.len()),
            "thinking" => Block::Thinking {
                text: StreamedText::default(),
                signature: String::new(),
            },
            "redacted_thinking" => Block::Redacted(fields.data.take().unwrap_or_default()),
            "tool_use" => {
                let id = fields.id.take().unwrap_or_default();
                let name = fields.name.take().unwrap_or_default();
                let arguments = fields.input.map_or("", RawValue::get);
                Block::Call(ToolCall::new(id, name, arguments), StreamedText::default())
            }
            _ => return Ok(()),
        };
        if self.blocks.len() == MAX_PARTS {
            return Err(too_many_parts());
        }
        self.blocks.insert(index, block);
        self.extend_block(index, fields);
        Ok(())
    }

    fn extend_block(&mut self, index: usize, fields: Fields<'_>) {
        let push = |parts: &mut StreamedText, json: Option<&RawValue>| {
            json.map_or(0, |json| parts.push(json).len())
        };
        match self.blocks.get_mut(&index) {
            Some(Block::Text(range)) => {
                push(&mut self.text, fields.text);
                range.end = self.text.text.len();
            }
            Some(Block::Thinking { text, signature }) => {
                let more = fields.signature.unwrap_or_default();
                *signature += &more;
                self.block_bytes += more.len() + push(text, fields.thinking);
            }
            Some(Block::Call(_, deltas)) => self.block_bytes += push(deltas, fields.partial_json),
            Some(Block::Redacted(_)) | None => {}
        }
    }

    /// Counts are cumulative, so a later one replaces an earlier one.
    fn take_usage(&mut self, json: &Value) {
        let earlier = self.usage.unwrap_or_default();
        let count = |name: &str, earlier| json[name].as_u64().unwrap_or(earlier);
        let usage = Usage {
            input: count("input_tokens", earlier.input),
            output: count("output_tokens", earlier.output),
            cache_read: count("cache_read_input_tokens", earlier.cache_read),
            cache_write: count("cache_creation_input_tokens", earlier.cache_write),
        };
        self.usage = (usage.total() > 0).then_some(usage);
    }
}
