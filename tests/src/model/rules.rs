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
