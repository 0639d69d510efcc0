//! Removes from a user's text what a channel or OpenClaw's runtime wrapped around it.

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
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const MAX_HEADER_BYTES: usize = 512;

pub fn show_user_text(raw: &str) -> String {
    let kept = without_runtime_context(raw);
    let mut text = kept.as_str();
    while let Some(rest) = after_metadata(text.trim_start()) {
        text = rest;
    }
    let text = after_envelope(text.trim_start()).unwrap_or(text);
    if text.len() < kept.len() {
        let lines = text
            .split_inclusive('\n')
            .filter(|line| !is_message_id(line.trim()));
        return lines.collect::<String>().trim().to_owned();
    }
    if kept.len() < raw.len() {
        kept.trim().to_owned()
    } else {
        kept
    }
}

fn without_runtime_context(raw: &str) -> String {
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
            _ if depth > 0 => {}
            _ => kept += line,
        }
    }
    kept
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

/// OpenClaw writes `[Sat 2026-12-26 07:12 UTC] `, or `[CHANNEL SENDER… TIME] ` for a channel.
fn after_envelope(text: &str) -> Option<&str> {
    let (header, rest) = text.strip_prefix('[')?.split_once("] ")?;
    if header.len() > MAX_HEADER_BYTES || header.contains(['\n', '[', ']']) {
        return None;
    }
    let after_channel = CHANNELS
        .iter()
        .find_map(|name| header.strip_prefix(name)?.strip_prefix(' '));
    let words: Vec<_> = after_channel.unwrap_or(header).split(' ').collect();
    let is_envelope = match (after_channel, words.as_slice()) {
        (None, [day, moment]) => WEEKDAYS.contains(day) && has_shape(moment, "0000-00-00T00:00Z"),
        (None, [day, date, time, zone]) => {
            WEEKDAYS.contains(day) && is_date(date) && has_shape(time, "00:00") && is_zone(zone)
        }
        (None, _) => false,
        (Some(_), words) => ends_with_time(words),
    };
    is_envelope.then_some(rest)
}

fn ends_with_time(words: &[&str]) -> bool {
    let is_time = |word: &str| has_shape(word, "00:00") || has_shape(word, "00:00:00");
    let is_moment = |word: &str| {
        let parts = word.strip_suffix('Z').and_then(|word| word.split_once('T'));
        parts.is_some_and(|(date, time)| is_date(date) && is_time(time))
    };
    match words {
        [.., moment] if is_moment(moment) => true,
        [.., date, time, zone] if is_zone(zone) => is_date(date) && is_time(time),
        // With words between them and no zone, it is a sentence: `[Signal lost at 2026-03-01 10:00]`.
        [date, time] => is_date(date) && is_time(time),
        _ => false,
    }
}

fn is_date(word: &str) -> bool {
    has_shape(word, "0000-00-00")
}

/// `UTC`, `CEST` or `GMT+5:30`, but not a log's level.
fn is_zone(word: &str) -> bool {
    let name = word.trim_end_matches(|c: char| c.is_ascii_digit() || "+-:".contains(c));
    let is_abbreviation =
        (2..=5).contains(&name.len()) && name.bytes().all(|it| it.is_ascii_uppercase());
    is_abbreviation && (name == "UTC" || (name.ends_with('T') && name != "CRIT" && name != "ALERT"))
}

/// In `shape`, `0` stands for any digit.
fn has_shape(word: &str, shape: &str) -> bool {
    let shape_of = |byte: u8| if byte.is_ascii_digit() { b'0' } else { byte };
    word.bytes().map(shape_of).eq(shape.bytes())
}
