//! Serialises a request's body.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::Value;

use crate::model::{Image, Schema, ToolSpec};

/// A tool as both of OpenAI's APIs describe it.
#[derive(Serialize)]
pub struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Schema,
}

impl<'a> From<&'a ToolSpec> for Function<'a> {
    fn from(tool: &'a ToolSpec) -> Self {
        Self {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.parameters,
        }
    }
}

/// `messages` go under `key`. They and the tools stay typed, since a `Value` would copy them.
pub fn body<T: Serialize, M: Serialize>(
    settings: &Value,
    tools: Vec<T>,
    key: &str,
    messages: &[M],
) -> String {
    #[derive(Serialize)]
    struct Body<'a, T, M> {
        #[serde(flatten)]
        settings: &'a Value,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tools: Vec<T>,
        #[serde(flatten)]
        messages: BTreeMap<&'a str, &'a [M]>,
    }
    let messages = BTreeMap::from([(key, messages)]);
    serde_json::to_string(&Body {
        settings,
        tools,
        messages,
    })
    .expect("a request has only string keys")
}

pub fn data_url(image: &Image<'_>) -> String {
    let mut url = format!("data:{};base64,", image.mime_type);
    BASE64_STANDARD.encode_string(image.bytes, &mut url);
    url
}
