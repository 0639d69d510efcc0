//! Reading and comparing the protocol's JSON.

use serde_json::Value;

/// Objects match on the expected fields only, and `null` also matches an absent field.
/// Arrays match element by element.
pub fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, value)| has(&actual[name], value))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| has(a, e))
        }
        _ => actual == expected,
    }
}

#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    let shown = || actual.to_string();
    assert!(
        has(actual, &expected),
        "expected {expected}\nin {:.3000}",
        shown()
    );
}

/// [`assert_has`] with the expected value written as in `json!`.
#[macro_export]
macro_rules! assert_has {
    ($actual:expr, $($expected:tt)+) => {
        $crate::assert_has(&$actual, ::serde_json::json!($($expected)+))
    };
}

#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().expect("an array")
}

/// The text of a message, whether its content is a string or a list of blocks.
pub fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(blocks) => blocks.iter().filter_map(|it| it["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().into(),
    }
}

/// The error of a run's ending, without the reference that must follow it.
#[track_caller]
pub fn error_of(ending: &Value) -> &str {
    let message = ending["errorMessage"].as_str().unwrap_or_default();
    let parts = message.rsplit_once(" (reference ");
    parts
        .unwrap_or_else(|| panic!("no error with a reference: {ending}"))
        .0
}

/// The texts of a history page, or of a request to a model.
#[track_caller]
pub fn texts(page: &Value) -> Vec<String> {
    items(&page["messages"]).iter().map(text_of).collect()
}

#[track_caller]
pub fn id_of(message: &Value) -> &str {
    message["__openclaw"]["id"].as_str().expect("a message id")
}
