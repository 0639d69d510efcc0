//! What the providers' stream decoders share.

use std::collections::HashSet;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::arguments;
use crate::domain::ErrorKind;
use crate::model::errors::failure::Failure;
use crate::transcript::{Reply, StopReason, Usage};

/// The most tool calls or content blocks in one reply.
pub const MAX_PARTS: usize = 1024;

/// Builds a reply from a provider's events.
pub trait Decoder: Default + Send {
    fn decode(&mut self, data: &str, on_text: &mut dyn FnMut(&str)) -> Result<Step, Failure>;
    /// The bytes held so far.
    fn size(&self) -> usize;
    /// Whether the provider has said that the answer is over. Usage may still follow.
    fn is_complete(&self) -> bool;
    fn usage(&self) -> Option<Usage>;
    fn finish(self) -> Result<Reply, Failure>;
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// A keep-alive, which does not reset the idle timeout.
    Nothing,
    /// An event that the API does not define. It may be an error in the provider's own format.
    Unknown,
    Progress,
    End,
}

pub fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Failure> {
    serde_json::from_str(data)
        .map_err(|error| Failure::transient(format!("sent an event that cannot be read: {error}")))
}

pub fn cut_short() -> Failure {
    Failure::transient("ended its stream before the answer was complete")
}

pub fn window_exceeded() -> Failure {
    let problem = "ran out of room in its context window";
    Failure::permanent(ErrorKind::ContextLength, problem)
}

pub fn too_many_parts() -> Failure {
    let problem = format!("sent an answer of more than {MAX_PARTS} parts");
    Failure::permanent(ErrorKind::Unknown, problem)
}

/// Gives each tool call a unique id and valid arguments, and corrects the stop reason.
pub fn normalise(mut reply: Reply) -> Result<Reply, Failure> {
    if reply.stop_reason == StopReason::Refusal {
        reply.tool_calls.clear();
        if reply.text.is_empty() {
            return Err(Failure::permanent(ErrorKind::Refusal, "refused to answer"));
        }
    }
    reply.tool_calls.retain(|call| !call.name.is_empty());
    let mut ids = HashSet::new();
    for call in &mut reply.tool_calls {
        if call.id.is_empty() || !ids.insert(call.id.clone()) {
            call.id = format!("call_{}", uuid::Uuid::new_v4().simple());
        }
        // At the length limit, empty arguments may have been cut off, so they are not completed.
        if call.arguments.trim().is_empty() && reply.stop_reason != StopReason::Length {
            call.arguments = "{}".to_owned();
        } else if let Some(repaired) = arguments::repair(&call.arguments) {
            call.arguments = repaired;
        }
    }
    if reply.stop_reason == StopReason::Stop && !reply.tool_calls.is_empty() {
        reply.stop_reason = StopReason::ToolUse;
    }
    Ok(reply)
}

/// Reads token counts from an API whose prompt count includes the cached tokens. Servers that do
/// not count send zeros, which gives `None`.
pub fn usage_of(json: &Value, prompt: &str, output: &str) -> Option<Usage> {
    let count = |json: &Value| json.as_u64().unwrap_or(0);
    let details = &json[format!("{prompt}_details")];
    let [cache_read, cache_write] = [
        // The usual name, DeepSeek's and Moonshot's.
        count(&details["cached_tokens"])
            .max(count(&json["prompt_cache_hit_tokens"]))
            .max(count(&json["cached_tokens"])),
        // The usual name and LiteLLM's.
        count(&details["cache_write_tokens"]).max(count(&json["cache_creation_input_tokens"])),
    ];
    let cached = cache_read.saturating_add(cache_write);
    let reasoning = json[format!("{output}_details")]["reasoning_tokens"].as_u64();
    let (prompt, output) = (count(&json[prompt]), count(&json[output]));
    // OpenAI counts reasoning within the output. Google and xAI count it only within the total.
    let rest = count(&json["total_tokens"]).saturating_sub(prompt.saturating_add(output));
    let (uncached, reasoning) = match reasoning {
        // Some proxies for Claude count the cached tokens only within the total.
        None | Some(0) if rest == cached => (prompt, 0),
        _ => (
            prompt.saturating_sub(cached),
            reasoning.map_or(rest, |it| it.min(rest)),
        ),
    };
    let usage = Usage {
        input: uncached,
        output: output + reasoning,
        cache_read,
        cache_write,
    };
    (usage.total() > 0).then_some(usage)
}

/// Text that arrives as JSON strings. A server written in JavaScript may cut between the two
/// halves of a surrogate pair.
#[derive(Default)]
pub struct StreamedText {
    pub text: String,
    first_half: Option<u16>,
}

impl StreamedText {
    /// Returns what was added, which is nothing if `json` is no string.
    pub fn push(&mut self, json: &RawValue) -> &str {
        let start = self.text.len();
        serde_json::Deserializer::from_str(json.get())
            .deserialize_bytes(&mut *self)
            .ok();
        &self.text[start..]
    }
}

impl Visitor<'_> for &mut StreamedText {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string")
    }

    /// serde_json gives a lone surrogate as the three bytes that UTF-8 would have for it.
    fn visit_bytes<E>(self, mut bytes: &[u8]) -> Result<(), E> {
        let unit =
            |middle: u8, last: u8| 0xD000 | u16::from(middle & 0x3F) << 6 | u16::from(last & 0x3F);
        if let Some(first) = self.first_half.take_if(|_| !bytes.is_empty()) {
            if let [0xED, middle @ 0xB0..=0xBF, last, rest @ ..] = bytes {
                self.text += &String::from_utf16_lossy(&[first, unit(*middle, *last)]);
                bytes = rest;
            } else {
                self.text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        if let [rest @ .., 0xED, middle @ 0xA0..=0xAF, last] = bytes {
            self.first_half = Some(unit(*middle, *last));
            bytes = rest;
        }
        self.text += &String::from_utf8_lossy(bytes);
        Ok(())
    }
}
