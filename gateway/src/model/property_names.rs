//! The names that providers take for the properties of a schema, at any depth.

use std::collections::HashSet;

use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

const MAX_NAME_CHARS: usize = 64;
/// Keywords whose value is a schema, or a list of them.
const NESTING_KEYWORDS: [&str; 12] = [
    "items",
    "prefixItems",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "additionalProperties",
    "propertyNames",
];

/// Which names a provider takes for a schema's properties.
#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    /// Letters, digits, `_`, `.` and `-`, as Anthropic wants them.
    Usual,
    /// Letters, digits and `_`, with no digit first, as Gemini wants them.
    Identifiers,
}

/// The schemas directly within `schema`.
pub fn subschemas(schema: &mut Map<String, Value>) -> Vec<&mut Value> {
    let mut found = Vec::new();
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties", Value::Object(named)) => {
                found.extend(named.values_mut())
            }
            (keyword, _) if !NESTING_KEYWORDS.contains(&keyword) => {}
            ("additionalProperties", Value::Bool(_)) => {}
            (_, Value::Array(list)) => found.extend(list),
            (_, single) => found.push(single),
        }
    }
    found
}

/// `schema` is not changed.
pub fn has_usual_names(schema: &mut Value) -> bool {
    let Value::Object(schema) = schema else {
        return true;
    };
    let properties = schema.get("properties").and_then(Value::as_object);
    properties.is_none_or(|it| it.keys().all(|name| is_valid(name, Names::Usual)))
        && subschemas(schema).into_iter().all(has_usual_names)
}

/// The name that each of `properties` is sent under, in their order. No two are the same.
pub fn sent_names(properties: &Map<String, Value>, rule: Names) -> Vec<String> {
    let mut taken = HashSet::new();
    let names = properties.keys().map(|name| {
        if is_valid(name, rule) {
            return name.clone();
        }
        let mut sent = name.replace(|c| !is_name_char(c, rule), "_");
        if sent.starts_with(|c: char| c.is_ascii_digit()) && rule == Names::Identifiers {
            sent.insert(0, '_');
        }
        if !is_valid(&sent, rule) || properties.contains_key(&sent) || !taken.insert(sent.clone()) {
            let suffix = format!("_{:08x}", xxh3_64(name.as_bytes()) >> 32);
            sent.truncate(MAX_NAME_CHARS - suffix.len());
            sent += &suffix;
        }
        sent
    });
    names.collect()
}

fn is_name_char(c: char, rule: Names) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || (rule == Names::Usual && matches!(c, '.' | '-'))
}

pub fn is_valid(name: &str, rule: Names) -> bool {
    (1..=MAX_NAME_CHARS).contains(&name.len())
        && name.chars().all(|c| is_name_char(c, rule))
        && (rule == Names::Usual || !name.starts_with(|c: char| c.is_ascii_digit()))
}
