//! Serialises a request's body.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use crate::model::Image;

/// `messages` go under `key`. They stay typed, since a `Value` would copy the conversation.
pub fn body<M: Serialize>(settings: &Value, key: &str, messages: &[M]) -> String {
    #[derive(Serialize)]
    struct Body<'a, M> {
        #[serde(flatten)]
        settings: &'a Value,
        #[serde(flatten)]
        messages: BTreeMap<&'a str, &'a [M]>,
    }
    let messages = BTreeMap::from([(key, messages)]);
    serde_json::to_string(&Body { settings, messages }).expect("a request has only string keys")
}

pub fn data_url(image: &Image<'_>) -> String {
    let mut url = format!("data:{};base64,", image.mime_type);
    BASE64_STANDARD.encode_string(image.bytes, &mut url);
    url
}
