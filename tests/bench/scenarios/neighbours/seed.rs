//! The sessions that the loads work on.

use std::{
    fs::File,
    io::{BufWriter, Write},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use claw_tests::{new_session, scratch_dir};
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};
use tokio::process::Command;
use uuid::Uuid;

use super::{config::NOISY, noisy::Noisy, tally::Miss};
use crate::{scenarios::note, script::Script};

const FILE_BYTES: usize = 19_000_000;

/// A session of the noisy tenant's first user, in which the user and the assistant take turns.
pub struct Imported {
    pub key: String,
    pub entry_ids: Vec<String>,
}

impl Imported {
    /// The params of a fork or rewind at the user's message with this index.
    pub fn at(&self, index: usize) -> Value {
        json!({"sessionKey": self.key, "entryId": self.entry_ids[index]})
    }

    pub fn at_last_question(&self) -> Value {
        self.at(self.entry_ids.len() - 2)
    }
}

/// Imports a session for each of `lengths`, in entries, and has Postgres gather statistics.
pub async fn import(
    noisy: &Noisy,
    lengths: &[usize],
    text: impl Fn(usize) -> String,
) -> Result<Vec<Imported>> {
    let identity = noisy.user(0).call("identity.get", json!({})).await;
    let details = json!({"createdBy": identity.map_err(Miss::into_error)?["id"]});
    let folder = scratch_dir();
    let path = folder.path().join("sessions.jsonl");
    let mut file = BufWriter::new(File::create(&path)?);
    let mut write = |line: Value| writeln!(file, "{line}");
    let mut time = std::time::UNIX_EPOCH.elapsed()?.as_millis() as u64 - 3_600_000;
    let mut sessions = Vec::new();
    write(json!({"type": "export", "version": 1}))?;
    for length in lengths.iter().map(|it| it.next_multiple_of(2)) {
        let (key, mut entry_ids) = (new_session(), Vec::new());
        write(json!({
            "type": "session", "key": key, "sessionId": Uuid::new_v4().to_string(),
            "archived": false, "updatedAt": time, "details": details, "records": length,
        }))?;
        for index in 0..length {
            let content = match index % 2 {
                0 => json!({"type": "user", "text": text(index)}),
                _ => json!({"type": "assistant", "reply": {
                    "provider": "bench", "model": "scripted", "text": text(index), "stopReason": "stop",
                }}),
            };
            let id = Uuid::new_v4().to_string();
            time += 1;
            write(json!({
                "type": "entry", "id": id, "parentId": entry_ids.last(), "active": true,
                "body": {"timestamp": time, "content": content},
            }))?;
            entry_ids.push(id);
        }
        sessions.push(Imported { key, entry_ids });
    }
    write(json!({"type": "end"}))?;
    file.flush()?;
    transfer(noisy, &["import", &path.to_string_lossy()]).await?;
    let mut database = PgConnection::connect(&noisy.target.database_url).await?;
    sqlx::query("ANALYZE").execute(&mut database).await?;
    Ok(sessions)
}

/// Runs `claw-gateway import` or `export` for the noisy tenant, and discards its output.
pub async fn transfer(noisy: &Noisy, arguments: &[&str]) -> Result<()> {
    let home = scratch_dir();
    let mut command = Command::new(&noisy.target.program);
    command.args(arguments).args(["--tenant", NOISY]);
    command.env_clear().env("HOME", home.path());
    command.env("CLAW_DATABASE_URL", &noisy.target.database_url);
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let output = command
        .kill_on_drop(true)
        .spawn()?
        .wait_with_output()
        .await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}: {complaint}", arguments[0]);
    Ok(())
}

/// A session of two turns, whose first message has a large text file.
pub struct WithFile {
    pub file_id: String,
    /// The params of a fork that takes the file along.
    pub after_file: Value,
}

pub async fn session_with_file(noisy: &Noisy) -> Result<WithFile> {
    let (user, key) = (noisy.user(0), new_session());
    let text = note(fastrand::usize(..), noisy.target.scale.size(FILE_BYTES));
    noisy.tally.add("file-size", text.len() as f64 / 1e6, "MB");
    let history = async {
        let file = user.upload("text/plain", &[text.into()]).await?;
        for files in [&[file][..], &[]] {
            user.turn(&key, &Script::new(1, Duration::ZERO), files, &[])
                .await?;
        }
        user.call("chat.history", json!({"sessionKey": key, "limit": 4}))
            .await
    };
    let messages = &history.await.map_err(Miss::into_error)?["messages"];
    let file_id = messages[0]["__openclaw"]["media"][0]["id"].as_str();
    Ok(WithFile {
        file_id: file_id.context("the history has no file")?.into(),
        after_file: json!({"sessionKey": key, "entryId": messages[2]["__openclaw"]["id"]}),
    })
}
