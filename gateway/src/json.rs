//! JSON helpers for reading requests and imported files.

use serde::{Deserialize, Deserializer};

/// The limit on an error message, which may quote a value of several megabytes.
pub const MAX_PROBLEM_CHARS: usize = 300;

/// The error without its position, which counts from the start of a frame or a line.
pub fn cause_of(error: &serde_json::Error) -> String {
    let mut cause = error.to_string();
    cause.truncate(cause.rfind(" at line ").unwrap_or(cause.len()));
    cause
}

/// Reads a field so that `null` is `Some(None)`, which differs from an absent field.
pub fn nullable<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}
