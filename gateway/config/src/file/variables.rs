//! Expands `${VAR}` in strings and `~` in paths, and collects the variables that a file sets.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::ConfigError;

pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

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

/// Resolves `~`, and a relative path against the folder of `file`.
pub fn absolute_path(path: &Path, file: &Path, env: Env) -> Result<PathBuf, ConfigError> {
    let fault = |why: String| ConfigError::of_file(file, None, format!("the path {path:?}: {why}"));
    let joined = match path.strip_prefix("~") {
        Ok(rest) => {
            let home = env("HOME").map(PathBuf::from).or_else(std::env::home_dir);
            home.ok_or_else(|| fault("HOME is not set".to_owned()))?
                .join(rest)
        }
        Err(_) => file.with_file_name("").join(path),
    };
    std::path::absolute(joined).map_err(|error| fault(error.to_string()))
}
