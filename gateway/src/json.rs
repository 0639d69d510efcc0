//! What the readers of requests and of imported files both need of JSON.

use serde::{Deserialize, Deserializer};

/// A problem may quote the value that caused it, which can be megabytes.
pub const MAX_PROBLEM_CHARS: usize = 300;

/// The error without its position, which counts from the start of a frame or a line.
pub fn cause_of(error: &serde_json::Error) -> String {
    let mut cause = error.to_string();
    cause.truncate(cause.rfind(" at line ").unwrap_or(cause.len()));
    cause
}

/// For a field where `null`, which clears, differs from absence, which leaves alone.
pub fn nullable<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}
