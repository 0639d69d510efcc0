//! What every provider demands of a request.

use serde_json::Value;

pub fn require(holds: bool, fault: impl Into<String>) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| fault.into())
}

pub fn check_params(body: &Value, known: &[&str]) -> Result<(), String> {
    for name in body.as_object().ok_or("the body is no object")?.keys() {
        require(
            known.contains(&name.as_str()),
            format!("unknown parameter {name}"),
        )?;
    }
    require(body["stream"] == true, "this model only streams")?;
    require(
        body["model"].as_str().is_some_and(|it| !it.is_empty()),
        "no model",
    )
}

pub fn check_name(name: &Value) -> Result<(), String> {
    let name = name.as_str().unwrap_or_default();
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let valid = (1..=64).contains(&name.len()) && name.chars().all(allowed);
    require(valid, format!("invalid name {name:?}"))
}

pub fn non_empty<'a>(list: &'a Value, name: &str) -> Result<&'a [Value], String> {
    let items = list.as_array().filter(|items| !items.is_empty());
    Ok(items.ok_or(format!("{name} must be a list that is not empty"))?)
}

/// What OpenAI and Anthropic both demand of a tool's schema.
pub fn check_schema(schema: &Value) -> Result<(), String> {
    require(schema["type"] == "object", "a tool's schema is no object")?;
    let has_choice = ["oneOf", "anyOf", "allOf", "enum", "not"]
        .iter()
        .any(|it| schema.get(it).is_some());
    require(!has_choice, "a tool's schema has alternatives at its top")?;
    each_schema(schema, &|schema| {
        require(schema.is_object(), format!("{schema} is no schema"))?;
        let kinds = schema["type"]
            .as_array()
            .map_or(Vec::from_iter(schema.get("type")), |it| it.iter().collect());
        for kind in kinds.into_iter().map(|it| it.as_str().unwrap_or_default()) {
            let known = [
                "string", "number", "integer", "boolean", "array", "object", "null",
            ];
            require(known.contains(&kind), format!("unknown type {kind:?}"))?;
            require(
                kind != "array" || schema["items"].is_object(),
                "array schema missing items",
            )?;
        }
        require(
            schema.get("required").is_none_or(Value::is_array),
            "required is no list",
        )?;
        require(
            schema.get("$ref").is_none(),
            "a reference that leads nowhere",
        )?;
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let mut names = schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys());
        require(
            names.all(|it| (1..=64).contains(&it.len()) && it.chars().all(is_allowed)),
            "an invalid property key",
        )
    })
}

pub fn each_schema(
    schema: &Value,
    check: &dyn Fn(&Value) -> Result<(), String>,
) -> Result<(), String> {
    check(schema)?;
    let properties = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|it| it.values());
    let branches = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .filter_map(|it| schema[it].as_array());
    let mut inner = properties
        .chain(branches.flatten())
        .chain(schema.get("items"));
    inner.try_for_each(|inner| each_schema(inner, check))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
