//! Compaction and its checkpoints.

use super::declaration::{Call, Id, Int, Key, Payload};
use super::views::changed;
use crate::domain::{Result, Session, StoredEntry};
use crate::service::Compacted;
use crate::transcript::{Compaction, Content};

params! {
    struct CompactParams(key: Key) {
        max_lines: Option<Int<1>>,
    }

    struct ListParams(key: Key) {}

    struct CheckpointParams(key: Key) {
        checkpoint_id: Id,
    }
}

pub async fn compact(call: Call<'_>, params: CompactParams) -> Result<impl Payload> {
    let (key, keep) = (call.key(&params)?, params.max_lines.map(Int::size));
    let (ok, reason, result) = match call.service.compact(call.caller, &key, keep).await? {
        Compacted::NoSession => (true, Some("no transcript"), None),
        Compacted::TooLittle => (false, Some("there is too little to compact"), None),
        Compacted::Done(compaction) => (true, None, Some(summary(compaction))),
    };
    let key = key.as_str().to_owned();
    Ok(object! { ok, key, compacted: result.is_some(), ?reason, ?result })
}

pub async fn list(call: Call<'_>, params: ListParams) -> Result<impl Payload> {
    let (key, mut checkpoints) = (call.key(&params)?, Vec::new());
    if let Some(session) = call.service.session(call.caller, &key).await? {
        let found = call.service.checkpoints(call.caller, &session).await?;
        checkpoints.extend(found.into_iter().filter_map(|it| checkpoint(&session, it)));
    }
    Ok(object! { ok: true, key: key.as_str().to_owned(), checkpoints })
}

pub async fn branch(call: Call<'_>, params: CheckpointParams) -> Result<impl Payload> {
    let (service, key, id) = (call.service, call.key(&params)?, &params.checkpoint_id);
    let source = service.existing_session(call.caller, &key).await?;
    let (branch, found) = service.branch_checkpoint(call.caller, &source, id).await?;
    Ok(object! {
        source_key: key.as_str().to_owned(),
        session_id: branch.session_id.clone(),
        checkpoint: checkpoint(&source, found),
        ..changed(branch)
    })
}

pub async fn restore(call: Call<'_>, params: CheckpointParams) -> Result<impl Payload> {
    let (service, key, id) = (call.service, call.key(&params)?, &params.checkpoint_id);
    let (session, found) = service.restore_checkpoint(call.caller, &key, id).await?;
    let (session_id, checkpoint) = (session.session_id.clone(), checkpoint(&session, found));
    Ok(object! { session_id, checkpoint, ..changed(session) })
}

/// A checkpoint is its compaction's entry: the divider in history has the same id.
fn checkpoint(session: &Session, found: StoredEntry) -> Option<impl Payload + use<>> {
    let Content::Compaction(compaction) = found.entry.body.content else {
        return None;
    };
    let position = |leaf: Option<String>| {
        object! { session_id: session.session_id.clone(), ?leaf_id: leaf.clone(), ?entry_id: leaf }
    };
    Some(object! {
        checkpoint_id: found.entry.id.clone(),
        session_key: session.key.as_str().to_owned(),
        session_id: session.session_id.clone(),
        created_at: found.entry.body.timestamp,
        reason: compaction.reason,
        pre_compaction: position(found.parent_id),
        post_compaction: position(Some(found.entry.id)),
        ..summary(compaction)
    })
}

fn summary(compaction: Compaction) -> impl Payload {
    object! {
        summary: compaction.summary,
        first_kept_entry_id: compaction.first_kept_id,
        tokens_before: compaction.tokens_before,
        tokens_after: compaction.tokens_after,
    }
}
