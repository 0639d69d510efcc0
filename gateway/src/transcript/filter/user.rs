//! A user's text loses what a channel or the runtime wrapped around it, and nothing else.

use super::tags::{CONTEXT_BEGIN, CONTEXT_END};

const CHANNELS: [&str; 12] = [
    "WebChat",
    "WhatsApp",
    "Telegram",
    "Signal",
    "Slack",
    "Discord",
    "Google Chat",
    "iMessage",
    "Teams",
    "Matrix",
    "Zalo",
    "BlueBubbles",
];
/// `0` stands for a digit.
const TIME_SHAPES: [&[u8]; 2] = [b"0000-00-00 00:00", b"0000-00-00T00:00Z"];

pub fn show_user_text(raw: &str) -> String {
    let mut kept = String::with_capacity(raw.len());
    let mut depth = 0_usize;
    for line in raw.split_inclusive('\n') {
        match line.trim() {
            CONTEXT_BEGIN => depth += 1,
            CONTEXT_END if depth == 1 => {
                depth = 0;
                kept.push('\n');
            }
            CONTEXT_END if depth > 1 => depth -= 1,
            trimmed if depth > 0 || is_message_id(trimmed) => {}
            _ => kept += line,
        }
    }
    let mut text = kept.as_str();
    while let Some(rest) = after_metadata(text.trim_start()) {
        text = rest;
    }
    match after_envelope(text.trim_start()) {
        Some(rest) => rest.trim().to_owned(),
        None if text.len() < raw.len() => text.trim().to_owned(),
        None => kept,
    }
}

fn is_message_id(line: &str) -> bool {
    let inside = line
        .strip_prefix('[')
        .and_then(|line| line.strip_suffix(']'));
    let pair = inside.and_then(|inside| inside.split_once(':'));
    pair.is_some_and(|(name, id)| name.eq_ignore_ascii_case("message_id") && !id.contains(']'))
}

/// Earlier releases of OpenClaw stored the sender and the like in blocks ahead of the text.
fn after_metadata(text: &str) -> Option<&str> {
    let (title, block) = text.split_once('\n')?;
    let is_title =
        title.ends_with(" (untrusted metadata):") || title.ends_with(" (untrusted, for context):");
    let json = block.strip_prefix("```json\n").filter(|_| is_title)?;
    Some(json.split_once("\n```\n")?.1)
}

fn after_envelope(text: &str) -> Option<&str> {
    let (header, rest) = text.strip_prefix('[')?.split_once(']')?;
    let names_channel = CHANNELS.iter().any(|name| {
        header
            .strip_prefix(name)
            .is_some_and(|more| more.starts_with(' '))
    });
    let holds_time = TIME_SHAPES.iter().any(|shape| {
        let shape_of = |byte: &u8| if byte.is_ascii_digit() { b'0' } else { *byte };
        header
            .as_bytes()
            .windows(shape.len())
            .any(|window| window.iter().map(shape_of).eq(shape.iter().copied()))
    });
    // A Markdown link or a JSON array is the user's own.
    let is_own = rest.starts_with('(') || header.contains(['\n', '{']) || header.starts_with('"');
    ((names_channel || holds_time) && !is_own).then_some(rest)
}
