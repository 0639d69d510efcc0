//! A call's result, as text for the model.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::tools::definition::Outcome;

pub fn as_text(result: CallToolResult) -> Outcome {
    let mut parts: Vec<_> = result.content.into_iter().map(text_of).collect();
    let data = result
        .structured_content
        .filter(|data| !parts.iter().any(|text| repeats(text, data)));
    parts.extend(data.map(|data| data.to_string()));
    match result.is_error {
        Some(true) => Err(parts.join("\n")),
        _ => Ok(parts.join("\n")),
    }
}

/// Whether `text` only repeats `data`, as MCP recommends. Some servers wrap a plain value in `data`
/// as `{"result": …}`.
fn repeats(text: &str, data: &Value) -> bool {
    let wrapped = data
        .get("result")
        .filter(|_| data.as_object().is_some_and(|it| it.len() == 1));
    let parsed = serde_json::from_str::<Value>(text).ok();
    let mut forms = [data].into_iter().chain(wrapped);
    forms.any(|data| data == text || Some(data) == parsed.as_ref())
}

fn text_of(block: ContentBlock) -> String {
    match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::ResourceLink(link) => format!("[A link to {}: {}]", link.name, link.uri),
        ContentBlock::Resource(ref block)
            if let ResourceContents::TextResourceContents { text, .. } = &block.resource =>
        {
            text.clone()
        }
        ContentBlock::Image(_) => "[An image, which is not shown.]".to_owned(),
        _ => "[Binary content, which is not shown.]".to_owned(),
    }
}
