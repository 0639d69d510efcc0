//! `${VAR}` in strings.

use super::Env;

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
