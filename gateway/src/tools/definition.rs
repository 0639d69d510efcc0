//! What the definitions of the tools share.

use serde_json::{Value, json};

/// A call's result or its error. Both are text for the model.
pub type Outcome = Result<String, String>;

pub struct About {
    pub label: &'static str,
    pub description: &'static str,
}

pub fn schema(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

/// Models fill in optional arguments with empty text, so blank counts as absent.
pub fn non_blank(argument: &Option<String>) -> Option<&str> {
    let text = argument.as_deref().map(str::trim);
    text.filter(|text| !text.is_empty())
}
