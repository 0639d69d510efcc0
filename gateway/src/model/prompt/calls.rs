//! Converts stored tool calls to ids, names and arguments that any provider accepts.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::transcript::ToolCall;

/// OpenAI's limits, which are lower than Anthropic's.
const MAX_ID_CHARS: usize = 40;
const MAX_NAME_CHARS: usize = 64;
const MISTRAL_ID_CHARS: usize = 9;

#[derive(Debug, Hash)]
pub struct Call<'a> {
    pub id: String,
    pub name: String,
    /// Always a JSON object.
    pub arguments: Cow<'a, str>,
    pub extra: Option<&'a Value>,
}

/// Gives each call a valid, unique id. Stored ids may repeat, or follow another provider's rules.
#[derive(Default)]
pub struct Calls<'a> {
    needs_nine_characters: bool,
    used: HashSet<String>,
    /// The calls that await a result: the stored id, and the id and name sent.
    open: Vec<(&'a str, String, String)>,
}

impl<'a> Calls<'a> {
    pub fn new(needs_nine_characters: bool) -> Self {
        Self {
            needs_nine_characters,
            ..Self::default()
        }
    }

    pub fn open(&mut self, call: &'a ToolCall, keeps_extra: bool) -> Call<'a> {
        let is_valid = call.id.len() == MISTRAL_ID_CHARS
            && call.id.bytes().all(|it| it.is_ascii_alphanumeric());
        let mut number = self.used.len();
        let variant = |number: usize| {
            if self.needs_nine_characters {
                let hash = xxh3_64_with_seed(call.id.as_bytes(), number as u64);
                return format!("{hash:016x}")[..MISTRAL_ID_CHARS].to_owned();
            }
            let suffix = format!("_{number}");
            identifier(&call.id, MAX_ID_CHARS - suffix.len()) + &suffix
        };
        let mut id = match self.needs_nine_characters && !is_valid {
            true => variant(number),
            false => identifier(&call.id, MAX_ID_CHARS),
        };
        while !self.used.insert(id.clone()) {
            id = variant(number);
            number += 1;
        }
        let name = identifier(&call.name, MAX_NAME_CHARS);
        self.open.push((&call.id, id.clone(), name.clone()));
        Call {
            id,
            name,
            arguments: as_object(&call.arguments),
            extra: call.extra.as_ref().filter(|_| keeps_extra),
        }
    }

    /// Closes the call with this stored id, and returns the id and name that it was sent with.
    pub fn answer(&mut self, stored: &str) -> Option<(String, String)> {
        let position = self.open.iter().position(|(id, ..)| *id == stored)?;
        let (_, id, name) = self.open.remove(position);
        Some((id, name))
    }
}

fn identifier(text: &str, max_chars: usize) -> String {
    let text = if text.is_empty() { "_" } else { text };
    let is_valid = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let characters = text.chars().take(max_chars);
    characters
        .map(|c| if is_valid(c) { c } else { '_' })
        .collect()
}

/// Servers parse replayed arguments, and would refuse the whole conversation over broken ones.
fn as_object(arguments: &str) -> Cow<'_, str> {
    match serde_json::from_str::<serde_json::Map<_, _>>(arguments) {
        Ok(parsed) if !ToolCall::is_too_deep(&parsed) => arguments.into(),
        _ => json!({"invalid_arguments": arguments}).to_string().into(),
    }
}
