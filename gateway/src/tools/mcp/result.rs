//! A call's result, as text for the model.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::tools::Outcome;

pub fn as_text(result: CallToolResult) -> Outcome {
    let mut parts: Vec<_> = result.content.into_iter().map(text_of).collect();
    if parts.is_empty() {
        parts.extend(result.structured_content.map(|value| value.to_string()));
    }
    match result.is_error {
        Some(true) => Err(parts.join("\n")),
        _ => Ok(parts.join("\n")),
    }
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
