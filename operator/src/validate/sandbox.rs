//! What `spec.sandbox` needs of the rest of the spec, and of its Secret.

use crate::object::{Component, Names};
use crate::problem::Problem;
use crate::resource::Spec;

pub const SANDBOX_TOKEN_VARIABLE: &str = "CLAW_SANDBOX_TOKEN";
/// No pod starts with a shorter one.
const MIN_TOKEN_CHARS: usize = 22;

pub fn check(spec: &Spec, names: Names, token: &str) -> Result<(), Problem> {
    let own = [SANDBOX_TOKEN_VARIABLE, "CLAW_SANDBOX_PODS"];
    if let Some(variable) = spec.env.iter().find(|it| own.contains(&it.name.as_str())) {
        let message = format!("spec.env: remove {}, or spec.sandbox", variable.name);
        return Err(Problem::new("InvalidSpec", message));
    }
    if token.trim().len() < MIN_TOKEN_CHARS {
        let (secret, entry) = names.credential(Component::Sandbox);
        let message =
            format!("the {entry} in {secret} must have {MIN_TOKEN_CHARS} or more characters");
        return Err(Problem::new("InvalidSecret", message));
    }
    Ok(())
}
