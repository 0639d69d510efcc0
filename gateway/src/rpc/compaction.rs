//! Compaction and its checkpoints.

use serde::Deserialize;
use serde_json::{Value, json};

use super::params::{Id, Int, Key};
use super::sessions::KeyParams;
use super::views::session_entry;
use super::{Answer, Call, ok, without_nulls};
use crate::run::Compacted;
use crate::store::{Found, Session};
use crate::transcript::Content;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckpointParams {
    key: Key,
    agent_id: Option<Id>,
    checkpoint_id: Id,
}

pub async fn compact(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        key: Key,
        agent_id: Option<Id>,
        max_lines: Option<Int<1>>,
    }
    let params: Params = call.params("")?;
    let key = call.key(&params.key, &params.agent_id)?;
    let not_compacted = |ok: bool, reason: &str| json!({"ok": ok, "key": key.as_str(), "compacted": false, "reason": reason});
    ok(
        match call
            .runner
            .compact(call.caller, &key, params.max_lines.map(Int::size))
            .await?
        {
            Compacted::NoSession => not_compacted(true, "no transcript"),
            Compacted::TooLittle => not_compacted(false, "there is too little to compact"),
            Compacted::Done(compaction) => json!({
                "ok": true,
                "key": key.as_str(),
                "compacted": true,
                "result": {
                    "summary": compaction.summary,
                    "firstKeptEntryId": compaction.first_kept_id,
                    "tokensBefore": compaction.tokens_before,
                    "tokensAfter": compaction.tokens_after,
                },
            }),
        },
    )
}

pub async fn checkpoints(call: Call<'_>) -> Answer {
    let key = KeyParams::read(call, "")?;
    let mut checkpoints = Vec::new();
    if let Some(session) = call.runner.store.session(&key).await? {
        let mut found = call.runner.store.compactions(&session).await?;
        found.sort_by_key(|found| std::cmp::Reverse(found.entry.body.timestamp));
        checkpoints.extend(found.iter().filter_map(|found| checkpoint(&session, found)));
    }
    ok(json!({"ok": true, "key": key.as_str(), "checkpoints": checkpoints}))
}

pub async fn branch_checkpoint(call: Call<'_>) -> Answer {
    let params: CheckpointParams = call.params("")?;
    let source = call
        .existing(&call.key(&params.key, &params.agent_id)?)
        .await?;
    let (branch, found) = call
        .runner
        .branch_checkpoint(call.caller, &source, &params.checkpoint_id)
        .await?;
    let mut result = at_checkpoint(&branch, checkpoint(&source, &found));
    result["sourceKey"] = source.key.as_str().into();
    ok(result)
}

pub async fn restore_checkpoint(call: Call<'_>) -> Answer {
    let params: CheckpointParams = call.params("")?;
    let key = call.key(&params.key, &params.agent_id)?;
    let (session, found) = call
        .runner
        .restore_checkpoint(call.caller, &key, &params.checkpoint_id)
        .await?;
    ok(at_checkpoint(&session, checkpoint(&session, &found)))
}

fn at_checkpoint(session: &Session, checkpoint: Option<Value>) -> Value {
    json!({"ok": true, "key": session.key.as_str(), "sessionId": session.session_id, "checkpoint": checkpoint, "entry": session_entry(session)})
}

/// A checkpoint is its compaction's entry: the divider in history has the same id.
fn checkpoint(session: &Session, found: &Found) -> Option<Value> {
    let Content::Compaction(compaction) = &found.entry.body.content else {
        return None;
    };
    let place = |leaf: Option<&str>| {
        without_nulls(json!({"sessionId": session.session_id, "leafId": leaf, "entryId": leaf}))
    };
    Some(json!({
        "checkpointId": found.entry.id,
        "sessionKey": session.key.as_str(),
        "sessionId": session.session_id,
        "createdAt": found.entry.body.timestamp,
        "reason": compaction.reason,
        "tokensBefore": compaction.tokens_before,
        "tokensAfter": compaction.tokens_after,
        "summary": compaction.summary,
        "firstKeptEntryId": compaction.first_kept_id,
        "preCompaction": place(found.parent_id.as_deref()),
        "postCompaction": place(Some(&found.entry.id)),
    }))
}
