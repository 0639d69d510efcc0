//! A server's tools, in a form that every provider accepts.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::Tool;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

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
    pub parameters: Value,
}

/// The result does not depend on the order of `listed`.
pub fn convert(server_prefix: &str, listed: Vec<Tool>) -> Vec<Arc<McpTool>> {
    let by_name: BTreeMap<_, _> = listed.iter().map(|tool| (&*tool.name, tool)).collect();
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
        let label = tool.title.as_deref().unwrap_or(own_name);
        let description = tool.description.as_deref().filter(|it| !it.is_empty());
        Arc::new(McpTool {
            name,
            own_name: own_name.to_owned(),
            label: label.to_owned(),
            description: prefix(description.unwrap_or(label), MAX_DESCRIPTION_CHARS).to_owned(),
            parameters: as_plain_object(Map::clone(&tool.input_schema)),
        })
    });
    tools.collect()
}

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Providers refuse a whole request over one schema that is anything else at its top. The server
/// still checks the arguments against its own.
fn as_plain_object(mut schema: Map<String, Value>) -> Value {
    let properties_of = |schema: Option<&Value>| schema.and_then(Value::as_object).cloned();
    let mut properties = properties_of(schema.get("properties")).unwrap_or_default();
    for keyword in ["allOf", "anyOf", "oneOf", "enum", "not"] {
        if let Some(Value::Array(branches)) = schema.remove(keyword) {
            let found = branches
                .iter()
                .map(|it| properties_of(it.get("properties")));
            for (name, property) in found.flatten().flatten() {
                properties.entry(name).or_insert(property);
            }
        }
    }
    schema.insert("type".to_owned(), json!("object"));
    schema.insert("properties".to_owned(), properties.into());
    schema.into()
}
