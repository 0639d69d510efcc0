//! What Claude's models refuse: thinking that they lack, thinking from another conversation, and
//! images past the limits.

use std::hash::{DefaultHasher, Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::rules::{list, require};

/// As a script's signature, it becomes one that is valid only after the request's own prompt.
pub const BOUND_SIGNATURE: &str = "bound:";

/// The start of an id, the types of thinking that it takes, and its efforts.
const MODELS: [(&str, &str, &str); 6] = [
    (
        "claude-sonnet-5-5",
        "adaptive between_tools",
        "low medium high xhigh max",
    ),
    ("claude-sonnet-5-6", "adaptive", "low medium high xhigh max"),
    ("claude-fable", "adaptive", "low medium high xhigh max"),
    (
        "claude-sonnet-5",
        "adaptive disabled",
        "low medium high xhigh max",
    ),
    (
        "claude-opus-4-6",
        "adaptive enabled disabled",
        "low medium high max",
    ),
    ("claude-sonnet-4-5", "enabled disabled", ""),
];

pub fn check(body: &Value) -> Result<(), String> {
    let model = body["model"].as_str().unwrap_or_default();
    if let Some((_, kinds, efforts)) = MODELS.iter().find(|(start, ..)| model.starts_with(start)) {
        for (value, taken) in [
            (&body["thinking"]["type"], kinds),
            (&body["output_config"]["effort"], efforts),
        ] {
            let is_taken = value.is_null() || taken.split(' ').any(|it| value == it);
            require(is_taken, format!("{value} is not supported for {model}"))?;
        }
    }
    let messages = list(&body["messages"]);
    for (position, message) in messages.iter().enumerate() {
        let signatures = list(&message["content"])
            .iter()
            .filter_map(|it| it["signature"].as_str());
        for signature in signatures.filter(|it| it.starts_with(BOUND_SIGNATURE)) {
            require(
                signature == bound_signature(body, position),
                "the thinking block is bound to a different conversation",
            )?;
        }
    }
    let blocks = messages
        .iter()
        .flat_map(|message| list(&message["content"]));
    let images = Vec::from_iter(blocks.filter_map(|block| block["source"]["data"].as_str()));
    require(images.len() <= 100, "too many images")?;
    let longest_side = if images.len() > 20 { 2000 } else { 8000 };
    images.iter().try_for_each(|data| {
        require(data.len() <= 5 << 20, "image exceeds 5 MB maximum")?;
        let png = BASE64_STANDARD
            .decode(data)
            .map_err(|error| error.to_string())?;
        let sides = png.get(16..24).unwrap_or_default().as_chunks().0;
        require(
            sides
                .iter()
                .all(|side| u32::from_be_bytes(*side) <= longest_side),
            "image dimensions exceed max allowed size",
        )
    })
}

/// Depends on the system prompt, the tools and the first `count` messages, but not on cache marks.
pub fn bound_signature(body: &Value, count: usize) -> String {
    let mut hasher = DefaultHasher::new();
    let messages = list(&body["messages"]).iter().take(count);
    for part in [&body["system"], &body["tools"]]
        .into_iter()
        .chain(messages)
    {
        let mark = r#""cache_control":{"type":"ephemeral"}"#;
        part.to_string()
            .replace(&format!("{mark},"), "")
            .replace(&format!(",{mark}"), "")
            .hash(&mut hasher);
    }
    format!("{BOUND_SIGNATURE}{:x}", hasher.finish())
}
