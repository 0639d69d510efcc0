//! Fits tools and their schemas to what one model accepts.

use serde_json::{Map, Value, json};

use crate::model::ToolSpec;
use crate::model::capabilities::profile::{Flag, Profile};
use crate::model::property_names::{Names, is_valid, sent_names, subschemas};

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
    let takes_all_keywords =
        profile.refused_keywords.is_empty() && !profile.has(Flag::BasicSchemas);
    let mut fitted = Vec::with_capacity(tools.len());
    for tool in tools.iter().filter(is_offered) {
        if !tool.is_external || room > 0 {
            room -= usize::from(tool.is_external);
            let parameters = &mut fitted.push_mut(tool.clone()).parameters;
            if !(takes_all_keywords && parameters.has_usual_names()) {
                let mut schema = parameters.value().clone();
                fit(&mut schema, profile);
                *parameters = schema.into();
            }
        }
    }
    fitted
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
