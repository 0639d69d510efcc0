//! Fits a reply into messages. Each piece of a code block has its own fences.

use super::to_mrkdwn::Block;

const OPEN: &str = "```\n";
const CLOSE: &str = "\n```";
/// The longest is `&amp;`.
const ENTITY_BYTES: usize = 5;

/// No message has more than `limit` bytes.
pub fn split(blocks: &[Block], limit: usize) -> Vec<String> {
    let mut messages: Vec<String> = Vec::new();
    for block in blocks {
        let (mut rest, open, close) = match block {
            Block::Prose(text) => (text.as_str(), "", ""),
            Block::Code(text) => (text.as_str(), OPEN, CLOSE),
        };
        let mut is_start = true;
        while !rest.is_empty() {
            let (piece, after) =
                rest.split_at(end_of_piece(rest, limit - open.len() - close.len()));
            rest = after.strip_prefix('\n').unwrap_or(after);
            if piece.trim().is_empty() {
                continue;
            }
            let piece = format!("{open}{piece}{close}");
            match messages.last_mut() {
                Some(last) if is_start && last.len() + 1 + piece.len() <= limit => {
                    *last += &format!("\n{piece}")
                }
                _ => messages.push(piece),
            }
            is_start = false;
        }
    }
    messages
}

/// At a line's end or else a word's, and outside links and entities where that is possible.
fn end_of_piece(text: &str, limit: usize) -> usize {
    if text.len() <= limit {
        return text.len();
    }
    let mut fitting = &text[..text.floor_char_boundary(limit)];
    if let Some(line_end) = fitting.rfind('\n').filter(|&at| at > 0) {
        return line_end;
    }
    if let Some(link) = fitting
        .rfind('<')
        .filter(|&at| at > 0 && !fitting[at..].contains('>'))
    {
        return link;
    }
    if let Some(entity) = fitting
        .rfind('&')
        .filter(|&at| at + ENTITY_BYTES > fitting.len())
    {
        fitting = &fitting[..entity];
    }
    let word_end = fitting
        .rfind(' ')
        .filter(|&at| !fitting[at..].contains('>'));
    word_end.map_or(fitting.len(), |at| at + 1)
}
