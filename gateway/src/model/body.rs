//! A request as JSON.

use serde::Serialize;
use serde_json::Value;

/// The messages are most of it, so they come typed, and are written without a copy in between.
pub fn body(settings: &Value, messages: &[impl Serialize]) -> String {
    #[derive(Serialize)]
    struct Body<'a, M> {
        #[serde(flatten)]
        settings: &'a Value,
        messages: &'a [M],
    }
    serde_json::to_string(&Body { settings, messages }).expect("a request has only string keys")
}
