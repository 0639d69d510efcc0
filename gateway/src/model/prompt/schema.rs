//! Fits tools and their schemas to what one model accepts.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::model::ToolSpec;
use crate::model::capabilities::profile::{Flag, Profile};

const MAX_NAME_CHARS: usize = 64;
const BASIC_KEYWORDS: [&str; 10] = [
    "type",
    "description",
    "properties",
    "required",
    "items",
    "enum",
    "anyOf",
    "minimum",
    "maximum",
    "nullable",
];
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

pub fn fit_tools(tools: &[ToolSpec], profile: &Profile) -> Vec<ToolSpec> {
    if profile.has(Flag::NoTools) {
        return Vec::new();
    }
    let own = tools.iter().filter(|tool| !tool.is_external).count();
    let mut room = match profile.has(Flag::NoExternalTools) {
        true => 0,
        false => profile.max_tools.saturating_sub(own),
    };
    let is_offered = |tool: &&ToolSpec| !profile.refused_tools.contains(&tool.name);
    let mut fitted = Vec::with_capacity(tools.len());
    for tool in tools.iter().filter(is_offered) {
        if !tool.is_external || room > 0 {
            room -= usize::from(tool.is_external);
            fit(&mut fitted.push_mut(tool.clone()).parameters, profile);
        }
    }
    fitted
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

fn is_valid(name: &str, rule: Names) -> bool {
    (1..=MAX_NAME_CHARS).contains(&name.len())
        && name.chars().all(|c| is_name_char(c, rule))
        && (rule == Names::Usual || !name.starts_with(|c: char| c.is_ascii_digit()))
}

fn fit(schema: &mut Value, profile: &Profile) {
    let Value::Object(schema) = schema else {
        return;
    };
    schema.retain(|keyword, _| !profile.refused_keywords.contains(keyword));
    let rule = if profile.has(Flag::BasicSchemas) {
        reduce(schema);
        Names::Identifiers
    } else {
        Names::Usual
    };
    rename_properties(schema, rule);
    for inner in subschemas(schema) {
        fit(inner, profile);
    }
}

fn rename_properties(schema: &mut Map<String, Value>, rule: Names) {
    let Some(Value::Object(properties)) = schema.get_mut("properties") else {
        return;
    };
    if properties.keys().all(|name| is_valid(name, rule)) {
        return;
    }
    let renamed = Vec::from_iter(properties.keys().cloned().zip(sent_names(properties, rule)));
    let schemas = std::mem::take(properties).into_values();
    let names = renamed.iter().map(|(_, sent)| sent.clone());
    *properties = names.zip(schemas).collect();
    let required = schema.get_mut("required").and_then(Value::as_array_mut);
    for name in required.into_iter().flatten() {
        if let Some((_, sent)) = renamed.iter().find(|(own, _)| name == own) {
            *name = sent.as_str().into();
        }
    }
}

/// Keeps only the keywords that every provider accepts. The tool's server still validates the
/// arguments against the full schema.
fn reduce(schema: &mut Map<String, Value>) {
    let mut branches = Vec::new();
    for keyword in ["anyOf", "oneOf"] {
        if let Some(Value::Array(list)) = schema.remove(keyword) {
            branches.extend(list.into_iter().filter(|branch| branch["type"] != "null"));
        }
    }
    let mut merged = match schema.remove("allOf") {
        Some(Value::Array(list)) => list,
        _ => Vec::new(),
    };
    if branches.len() == 1 {
        merged.append(&mut branches);
    }
    for mut part in merged {
        if let Value::Object(part) = &mut part {
            reduce(part);
            for (keyword, value) in std::mem::take(part) {
                schema.entry(keyword).or_insert(value);
            }
        }
    }
    if let Some(constant) = schema.remove("const") {
        schema.insert("enum".to_owned(), json!([constant]));
    }
    let example = schema.get("enum").map_or(&Value::Null, |values| &values[0]);
    let kind = match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().find(|kind| *kind != "null").cloned(),
        Some(kind) if kind != "null" => Some(kind.clone()),
        _ if schema.contains_key("properties") => Some(json!("object")),
        _ if schema.contains_key("items") => Some(json!("array")),
        _ if example.is_number() => Some(json!("number")),
        _ if example.is_boolean() => Some(json!("boolean")),
        _ => None,
    };
    schema.remove("type");
    if kind.is_none() && !branches.is_empty() {
        schema.insert("anyOf".to_owned(), branches.into());
    } else if !schema.contains_key("anyOf") {
        schema.insert("type".to_owned(), kind.unwrap_or(json!("string")));
    }
    let kind = schema.get("type").cloned().unwrap_or_default();
    schema.retain(|keyword, value| match (keyword.as_str(), value) {
        ("items", _) => kind == "array",
        ("properties" | "required", _) => kind == "object",
        ("enum", Value::Array(values)) => values.iter().all(Value::is_string),
        (keyword, _) => BASIC_KEYWORDS.contains(&keyword),
    });
}
