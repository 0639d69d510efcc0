//! Repairs a call whose name or arguments are slightly wrong, when its meaning is unambiguous.

use serde_json::{Map, Value};

use crate::model::{Names, sent_names};

/// What models and chat templates put before a tool's name.
const NAME_PREFIXES: [&str; 5] = [
    "functions.",
    "functions:",
    "default_api.",
    "default_api:",
    "tools.",
];
/// Keys that models wrap all the arguments in.
const WRAPPERS: [&str; 4] = ["arguments", "args", "parameters", "input"];

/// The one of `names` that `written` stands for.
pub fn tool_name<'a>(written: &str, names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let bare = written.trim();
    let unprefixed = NAME_PREFIXES.iter().find_map(|it| bare.strip_prefix(it));
    let bare = unprefixed.unwrap_or(bare);
    let bare = bare.split(['<', ':', '(']).next().unwrap_or(bare).trim();
    only(names.filter(|name| name.eq_ignore_ascii_case(bare)))
}

/// Gives the arguments the names and types that `schema` has for them.
pub fn arguments(mut written: Map<String, Value>, schema: &Value) -> Map<String, Value> {
    if let Some((key, Value::Object(inner))) = only(written.iter_mut())
        && WRAPPERS.contains(&key.as_str())
        && let Some(properties) = schema["properties"].as_object()
        && !properties.is_empty()
        && !properties.contains_key(key)
    {
        written = std::mem::take(inner);
    }
    fit_object(&mut written, schema);
    written
}

fn fit_object(fields: &mut Map<String, Value>, schema: &Value) {
    let Some(properties) = schema["properties"].as_object() else {
        return;
    };
    let unknown = fields.keys().filter(|key| !properties.contains_key(*key));
    for key in Vec::from_iter(unknown.cloned()) {
        if let Some(own) = own_name(&key, properties).filter(|own| !fields.contains_key(*own)) {
            let value = fields.remove(&key).unwrap_or_default();
            fields.insert(own.clone(), value);
        }
    }
    let required = schema["required"].as_array();
    let is_required = |key: &str| required.into_iter().flatten().any(|name| name == key);
    fields.retain(|key, value| {
        let Some(property) = properties.get(key) else {
            return true;
        };
        fit(value, property);
        // Models fill in optional arguments with null.
        !value.is_null() || is_required(key) || allows(property, "null")
    });
}

/// The property that was offered as `key`, or that differs from it only in case and punctuation.
fn own_name<'a>(key: &str, properties: &'a Map<String, Value>) -> Option<&'a String> {
    let offered_as = |rule| {
        let mut pairs = properties.keys().zip(sent_names(properties, rule));
        pairs.find(|(_, sent)| sent == key).map(|(own, _)| own)
    };
    let letters = |name: &str| {
        name.to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    };
    let wanted = letters(key);
    offered_as(Names::Usual)
        .or_else(|| offered_as(Names::Identifiers))
        .or_else(|| only(properties.keys().filter(|own| letters(own) == wanted)))
}

fn fit(value: &mut Value, schema: &Value) {
    if let Value::String(text) = value
        && !allows(schema, "string")
        && let Ok(meant) = serde_json::from_str::<Value>(text)
            .or_else(|_| text.to_lowercase().parse::<bool>().map(Value::from))
        && allows(schema, kind_of(&meant))
    {
        *value = meant;
    }
    let kind = kind_of(value);
    let Some(schema) = only(branches(schema).filter(|branch| allows(branch, kind))) else {
        return;
    };
    match value {
        Value::Object(fields) => fit_object(fields, schema),
        Value::Array(items) => items.iter_mut().for_each(|it| fit(it, &schema["items"])),
        _ => {}
    }
}

/// The alternatives that `schema` offers, or else the schema itself.
fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    let listed = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    let listed = listed.filter(|_| schema["type"].is_null());
    listed
        .map_or(std::slice::from_ref(schema), Vec::as_slice)
        .iter()
}

fn allows(schema: &Value, kind: &str) -> bool {
    let is_it = |name: &Value| name == kind || (name == "number" && kind == "integer");
    branches(schema).any(|branch| match &branch["type"] {
        Value::Null => true,
        Value::Array(names) => names.iter().any(is_it),
        name => is_it(name) || (kind == "null" && branch["nullable"] == true),
    })
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
