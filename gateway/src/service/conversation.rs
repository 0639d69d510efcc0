//! A conversation as an API client sends it, and the hashes by which it is recognised.

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;

use crate::transcript::{Content, Reply, UserMessage};

/// All of a commit's entries are written by one statement. Older messages are joined to keep it small.
const MAX_ENTRIES: usize = 100;
const JOINED_HEADING: &str = "The conversation before this point:";

/// A user's message, a reply, or the result of a call.
#[derive(Clone)]
pub struct Said {
    pub content: Content,
    pub files: Vec<InlineFile>,
}

#[derive(Clone)]
pub struct InlineFile {
    pub name: Option<String>,
    pub declared_type: String,
    pub bytes: Bytes,
}

pub struct Conversation {
    said: Vec<Said>,
    /// Where the part after the last reply begins.
    new_from: usize,
    until_last_reply: Context,
    /// Like `until_last_reply`, it ignores the white space in replies, which clients trim.
    pub(super) whole: Context,
}

impl Conversation {
    pub fn new(said: Vec<Said>) -> Self {
        let last_reply = said
            .iter()
            .rposition(|it| matches!(it.content, Content::Assistant(_)));
        let (new_from, mut whole) = (last_reply.map_or(0, |it| it + 1), Context::new(&SHA256));
        said[..new_from]
            .iter()
            .for_each(|it| add_said(&mut whole, it));
        let until_last_reply = whole.clone();
        said[new_from..]
            .iter()
            .for_each(|it| add_said(&mut whole, it));
        Self {
            said,
            new_from,
            until_last_reply,
            whole,
        }
    }

    /// The hash of all up to the last reply, if there is one.
    pub(super) fn history_hash(&self) -> Option<String> {
        (self.new_from > 0).then(|| hex::encode(self.until_last_reply.clone().finish()))
    }

    /// Whether it has an earlier turn, and not only the calls of the turn in progress.
    pub(super) fn has_finished_turn(&self) -> bool {
        (self.said.iter()).any(
            |it| matches!(&it.content, Content::Assistant(it) if it.reply.tool_calls.is_empty()),
        )
    }

    pub(super) fn brings_results(&self) -> bool {
        self.new_part()
            .iter()
            .any(|it| matches!(it.content, Content::ToolResult(_)))
    }

    pub(super) fn new_part(&self) -> &[Said] {
        &self.said[self.new_from..]
    }

    /// All of it, for a session that has none of it.
    pub(super) fn all(&self) -> Vec<Said> {
        let mut cut = self.said.len().saturating_sub(MAX_ENTRIES);
        // A result stays with its call.
        while cut > 0 && matches!(self.said[cut].content, Content::ToolResult(_)) {
            cut -= 1;
        }
        let (older, newer) = self.said.split_at(cut);
        let joined = (cut > 0).then(|| Said {
            content: Content::User(UserMessage::of_text(joined(older))),
            files: older.iter().flat_map(|it| it.files.clone()).collect(),
        });
        joined.into_iter().chain(newer.iter().cloned()).collect()
    }
}

fn joined(said: &[Said]) -> String {
    let mut text = JOINED_HEADING.to_owned();
    for said in said {
        match &said.content {
            Content::User(message) => text.extend(["\n\nUser: ", &message.text]),
            Content::ToolResult(result) => {
                text.extend(["\n\nResult of ", &result.name, ": ", &result.text])
            }
            Content::Assistant(answer) => {
                text.extend(["\n\nAssistant: ", &answer.reply.text]);
                for call in &answer.reply.tool_calls {
                    text.extend(["\nCall to ", &call.name, ": ", &call.arguments]);
                }
            }
            _ => {}
        }
    }
    text
}

fn add_said(hash: &mut Context, said: &Said) {
    match &said.content {
        Content::Assistant(answer) => add_reply(hash, &answer.reply),
        Content::User(message) => add_parts(hash, ["user", &message.text]),
        Content::ToolResult(result) => add_parts(hash, ["result", &result.call_id, &result.text]),
        _ => {}
    }
    add_parts(hash, said.files.iter().map(|file| &file.bytes));
}

/// A client may write the arguments of a call anew, so they are left out.
pub(super) fn add_reply(hash: &mut Context, reply: &Reply) {
    add_parts(
        hash,
        ["reply", &String::from_iter(reply.text.split_whitespace())],
    );
    add_parts(
        hash,
        reply
            .tool_calls
            .iter()
            .flat_map(|call| [&call.id, &call.name]),
    );
}

fn add_parts(hash: &mut Context, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    for part in parts {
        hash.update(&(part.as_ref().len() as u64).to_le_bytes());
        hash.update(part.as_ref());
    }
}

pub(super) fn hash_of(parts: &[&str]) -> String {
    let mut hash = Context::new(&SHA256);
    add_parts(&mut hash, parts);
    hex::encode(&hash.finish().as_ref()[..16])
}
