//! Repairs a tool call's malformed arguments when their meaning is unambiguous. Truncated arguments
//! are left alone, because the missing part cannot be guessed.

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

/// The JSON5 parser recurses with no limit of its own.
const MAX_LENIENT_BRACKETS: usize = 100;

/// Returns the arguments as a JSON object, or `None` if they are one already or cannot be repaired.
pub fn repair(written: &str) -> Option<String> {
    let text = written.trim();
    if text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return None;
    }
    Some(Value::Object(read(text)?).to_string())
}

fn read(text: &str) -> Option<Map<String, Value>> {
    let fenced = text
        .strip_prefix("```")
        .and_then(|it| it.strip_suffix("```"));
    let text = fenced.map_or(text, |it| it.trim_start_matches(char::is_alphanumeric));
    let text = text.trim();
    match serde_json::from_str(text).ok().or_else(|| lenient(text)) {
        Some(Value::Object(fields)) => Some(fields),
        Some(Value::Null) => Some(Map::new()),
        // The model encoded the JSON twice.
        Some(Value::String(inner)) if inner.trim().is_empty() => Some(Map::new()),
        Some(Value::String(inner)) => read(inner.trim()),
        Some(Value::Array(items)) => match items.as_slice() {
            [] => Some(Map::new()),
            [Value::Object(fields)] => Some(fields.clone()),
            _ => None,
        },
        Some(_) => None,
        None => last_of_several(text),
    }
}

/// Parses JSON that has trailing commas, single quotes, bare keys or line breaks in strings.
fn lenient(text: &str) -> Option<Value> {
    if text.matches(['{', '[']).count() > MAX_LENIENT_BRACKETS {
        return None;
    }
    let mut escaped = String::with_capacity(text.len());
    let (mut quote, mut follows_backslash) = (None, false);
    for c in text.chars() {
        match (quote, c) {
            // JSON5 would drop the backslash of `C:\dir`, and so change what was meant.
            _ if follows_backslash && !"\"'\\/bfnrtu".contains(c) => return None,
            (Some(_), '\n' | '\r') => escaped.extend(c.escape_default()),
            _ => escaped.push(c),
        }
        if !follows_backslash && matches!(c, '"' | '\'') && quote.is_none_or(|open| open == c) {
            quote = quote.xor(Some(c));
        }
        follows_backslash = c == '\\' && !follows_backslash;
    }
    json5::from_str(&escaped).ok()
}

/// Returns the last of several objects, if each contains the one before it. Some servers send `{}`
/// and then the arguments. Extra closing brackets or a chat template's token may follow.
fn last_of_several(text: &str) -> Option<Map<String, Value>> {
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<Map<String, Value>>();
    let mut last = objects.next()?.ok()?;
    loop {
        let rest = text[objects.byte_offset()..].trim_start();
        if !rest.starts_with('{') {
            let rest = rest.trim_start_matches(['}', ']', ' ', '\n']);
            let is_token = rest.starts_with('<') && rest.ends_with('>') && !rest.contains('{');
            return (rest.is_empty() || is_token).then_some(last);
        }
        let next = objects.next()?.ok()?;
        if !next.is_empty() {
            last.iter()
                .all(|(key, value)| next.get(key) == Some(value))
                .then_some(())?;
            last = next;
        }
    }
}
