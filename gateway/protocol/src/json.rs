//! JSON as JavaScript writes it.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::de::DeserializeOwned;

/// An escaped backslash, a surrogate pair, or half of one.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)")
        .expect("a valid pattern")
});

/// Parses JSON in which a string may hold half of a surrogate pair, as it does where JavaScript has
/// cut a text inside an emoji. That half becomes U+FFFD.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| {
        let mend = |found: &Captures<'_>| found.get(1).map_or(&found[0], |_| br"\ufffd").to_vec();
        serde_json::from_slice(&ESCAPE.replace_all(json, mend))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let text: String = from_json(br#""\ud83d \uD83D\uDE00 \ude00\ud83d\n \\ud83d""#).unwrap();
        assert_eq!(text, "\u{fffd} \u{1f600} \u{fffd}\u{fffd}\n \\ud83d");
    }
}
