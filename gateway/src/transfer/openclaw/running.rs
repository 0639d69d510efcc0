//! Reads a running gateway's sessions through its protocol, as its clients see them.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::{Context, anyhow, ensure};
use claw_config::MAIN_AGENT;
use serde::Deserialize;
use serde_json::{Value, json};

use super::message::Message;
use super::settings::Settings;
use crate::transfer::import::{Importer, Incoming};

const SESSIONS_PER_PAGE: usize = 200;
const MESSAGES_PER_PAGE: usize = 200;
/// The most that `chat.history` and `chat.message.get` give of one text.
const PAGE_CHARS: usize = 500_000;
const MESSAGE_CHARS: usize = 2_000_000;

/// Calls a method of the running gateway, and returns its payload.
pub trait Call: AsyncFn(&str, Value) -> anyhow::Result<Value> {}
impl<F: AsyncFn(&str, Value) -> anyhow::Result<Value>> Call for F {}

pub async fn import_running(importer: &mut Importer<'_>, call: &impl Call) -> anyhow::Result<()> {
    let keys = list_keys(call).await.context("cannot list its sessions")?;
    importer.progress.set_length(keys.len() as u64);
    for key in keys {
        let read = read_session(importer, call, &key).await;
        importer.finish(&key, read).await?;
        importer.progress.inc(1);
    }
    Ok(())
}

async fn list_keys(call: &impl Call) -> anyhow::Result<BTreeSet<String>> {
    let (mut keys, mut offset) = (BTreeSet::new(), Some(0));
    while let Some(from) = offset {
        let params = json!({"limit": SESSIONS_PER_PAGE, "offset": from, "archived": "all", "includeGlobal": true});
        let page = call("sessions.list", params).await?;
        let rows = page["sessions"].as_array();
        for row in rows.context("the answer has no sessions")? {
            keys.extend(row["key"].as_str().map(str::to_owned));
        }
        offset = next_offset(&page, from)?;
    }
    Ok(keys)
}

fn next_offset(page: &Value, offset: u64) -> anyhow::Result<Option<u64>> {
    let next = page["nextOffset"].as_u64().filter(|&next| next > offset);
    ensure!(
        next.is_some() || page["hasMore"] != true,
        "the gateway has more, and does not say where"
    );
    Ok(next.filter(|_| page["hasMore"] == true))
}

async fn read_session<'a>(
    importer: &Importer<'a>,
    call: &impl Call,
    key: &str,
) -> anyhow::Result<Incoming<'a>> {
    let (settings, mut entries) = fetch(importer, call, key).await?;
    let head = settings.into_head(key, 0);
    let mut incoming = importer.begin(head, MAIN_AGENT, |problem| problem).await?;
    let (mut parent_id, mut time, mut lost_files, mut count) = (None, 0, 0, 0);
    while let Some(parts) = entries.pop()? {
        let message = joined(parts)?;
        count += 1;
        // History lacks a compaction's summary, so the model gets the full text instead.
        if !message.is_chat() || message.meta.kind.as_deref() == Some("compaction") {
            continue;
        }
        let id = message.meta.id.clone();
        let id = id.unwrap_or_else(|| format!("entry-{count}"));
        time = message.timestamp.map_or(time, |at| at as i64);
        let converted = message.convert(None);
        lost_files += converted.lost_files;
        for record in converted.into_records(id.clone(), parent_id.replace(id), true, time) {
            let locate = |problem| anyhow!("message {count}: {problem}");
            incoming.add(record, locate).await?;
        }
    }
    if lost_files > 0 {
        importer.warn(&format!(
            "{key}: left out {lost_files} of its files, which history does not carry"
        ));
    }
    Ok(incoming)
}

/// Joins the messages that history shows one entry as.
fn joined(parts: Vec<Value>) -> anyhow::Result<Message> {
    let parts: Result<Vec<_>, _> = parts.into_iter().map(Message::deserialize).collect();
    let parts = parts.context("a message cannot be read")?.into_iter();
    let joined = parts.reduce(|earlier, next| next.appended_to(earlier));
    Ok(joined.unwrap_or_default())
}

/// History comes newest first but is stored oldest first, so it is collected on a stack.
async fn fetch(
    importer: &Importer<'_>,
    call: &impl Call,
    key: &str,
) -> anyhow::Result<(Settings, Stack)> {
    let mut entries = Stack {
        file: tempfile::tempfile().context("cannot make a temporary file")?,
        starts: Vec::new(),
    };
    let (mut info, mut offset, mut seen) = (None::<Value>, Some(0), HashSet::new());
    while let Some(from) = offset {
        let params = json!({"sessionKey": key, "limit": MESSAGES_PER_PAGE, "offset": from, "maxChars": PAGE_CHARS});
        let mut page = call("chat.history", params).await?;
        let first = info.get_or_insert_with(|| page["sessionInfo"].clone());
        ensure!(
            first["sessionId"] == page["sessionInfo"]["sessionId"],
            "it was reset or rewound while it was read"
        );
        offset = next_offset(&page, from)?;
        let mut messages = Vec::<Value>::deserialize(page["messages"].take())?;
        // New messages move the offsets, so that pages overlap.
        messages.retain(|message| id_of(message).is_none_or(|id| !seen.contains(id)));
        seen.extend(messages.iter().filter_map(id_of).map(str::to_owned));
        let is_same_entry = |a: &Value, b: &Value| id_of(a).is_some() && id_of(a) == id_of(b);
        for parts in messages.chunk_by(is_same_entry).rev() {
            let whole = match parts.iter().find(|part| is_cut(part)).and_then(id_of) {
                Some(id) => whole_message(importer, call, key, id).await?,
                None => None,
            };
            entries.push(whole.as_ref().map_or(parts, std::slice::from_ref))?;
        }
    }
    let settings = Settings::deserialize(info.unwrap_or_default());
    Ok((settings.context("its settings cannot be read")?, entries))
}

async fn whole_message(
    importer: &Importer<'_>,
    call: &impl Call,
    key: &str,
    id: &str,
) -> anyhow::Result<Option<Value>> {
    let params = json!({"sessionKey": key, "messageId": id, "maxChars": MESSAGE_CHARS});
    let mut answer = call("chat.message.get", params).await?;
    let whole = Some(answer["message"].take()).filter(Value::is_object);
    if whole.as_ref().is_none_or(is_cut) {
        importer.warn(&format!(
            "{key}: message {id} is too large to be had whole, and is cut"
        ));
    }
    Ok(whole)
}

fn id_of(message: &Value) -> Option<&str> {
    message["__openclaw"]["id"].as_str()
}

fn is_cut(message: &Value) -> bool {
    message["__openclaw"]["truncated"] == true
}

/// A stack of entries in a temporary file. Each is a list of the messages that show it.
struct Stack {
    file: File,
    starts: Vec<u64>,
}

impl Stack {
    fn push(&mut self, messages: &[Value]) -> anyhow::Result<()> {
        self.starts.push(self.file.stream_position()?);
        self.file
            .write_all(&serde_json::to_vec(messages)?)
            .context("cannot write to a temporary file")
    }

    fn pop(&mut self) -> anyhow::Result<Option<Vec<Value>>> {
        let Some(start) = self.starts.pop() else {
            return Ok(None);
        };
        let mut json = Vec::new();
        self.file.seek(SeekFrom::Start(start))?;
        self.file.read_to_end(&mut json)?;
        self.file.set_len(start)?;
        Ok(Some(serde_json::from_slice(&json)?))
    }
}
