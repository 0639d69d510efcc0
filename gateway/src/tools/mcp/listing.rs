//! A server's tools, in a form that every provider accepts.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::schema;
use crate::model::Schema;
use crate::transcript::prefix;

const MAX_TOOLS: usize = 1000;
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 4096;

/// It is stored, so its JSON may only gain optional fields.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct McpTool {
    /// `SERVER__TOOL`
    pub name: String,
    /// What the server calls it.
    pub own_name: String,
    pub label: String,
    pub description: String,
    pub parameters: Schema,
    /// `None` in a list that an earlier release has stored.
    pub effect: Option<Effect>,
}

/// What the server says that a tool does.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Reads,
    Writes,
    Destroys,
}

/// `listed` is as the server wrote it. The result does not depend on its order.
pub fn convert(server_prefix: &str, listed: &[Value]) -> Vec<Arc<McpTool>> {
    let named = listed
        .iter()
        .filter_map(|it| Some((it["name"].as_str()?, it)));
    let by_name: BTreeMap<_, _> = named.collect();
    let plain = |name: &str| format!("{server_prefix}{}", name.replace(|c| !is_safe(c), "-"));
    let mut spellings = BTreeMap::<String, usize>::new();
    for name in by_name.keys() {
        *spellings.entry(plain(name)).or_default() += 1;
    }
    let tools = by_name.into_iter().take(MAX_TOOLS).map(|(own_name, tool)| {
        let mut name = plain(own_name);
        let is_contested = spellings[&name] > 1 && !own_name.chars().all(is_safe);
        if is_contested || name.len() > MAX_NAME_BYTES {
            let suffix = format!("-{:08x}", xxh3_64(own_name.as_bytes()) >> 32);
            name.truncate(MAX_NAME_BYTES - suffix.len());
            name += &suffix;
        }
        let label = tool["title"].as_str().unwrap_or(own_name);
        let description = tool["description"].as_str().filter(|it| !it.is_empty());
        Arc::new(McpTool {
            name,
            own_name: own_name.to_owned(),
            label: label.to_owned(),
            description: prefix(description.unwrap_or(label), MAX_DESCRIPTION_CHARS).to_owned(),
            parameters: schema::repair(&tool["inputSchema"]).into(),
            effect: Some(match &tool["annotations"] {
                hints if hints["readOnlyHint"] == true => Effect::Reads,
                hints if hints["destructiveHint"] == true => Effect::Destroys,
                _ => Effect::Writes,
            }),
        })
    });
    tools.collect()
}

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}
