//! `${VAR}` in strings, and the variables that a file sets itself.

use serde_json::Value;

use super::Env;

/// OpenClaw also takes a variable directly under `env`.
pub fn gather_under_vars(section: &mut Value) {
    let Some(fields) = section.as_object_mut() else {
        return;
    };
    let mut direct = fields.clone();
    direct.retain(|name, value| name != "vars" && value.is_string());
    fields.retain(|name, _| !direct.contains_key(name));
    match fields.entry("vars").or_insert(Value::Null) {
        Value::Object(vars) => vars.extend(direct),
        unset @ Value::Null => *unset = direct.into(),
        _ => {}
    }
}

/// Replaces each `${VAR}`, once: a variable's value is not searched again. `$${` is a literal `${`.
pub fn expand(text: &str, env: Env) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            return Err(
                "has a ${ that is not of the form ${NAME}; write $${ to mean it literally"
                    .to_owned(),
            );
        };
        expanded +=
            &env(name).ok_or_else(|| format!("the environment variable {name} is not set"))?;
        rest = after;
    }
    Ok(expanded + rest)
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
