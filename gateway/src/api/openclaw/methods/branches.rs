//! A session's branches.

use jiff::Timestamp;

use super::declaration::{Call, Id, Key, Payload};
use crate::domain::Result;
use crate::transcript::headline;

const HEADLINE_CHARS: usize = 120;

params! {
    struct EntryParams(session_key: Key) {
        entry_id: Id,
    }

    struct ListParams(session_key: Key) {}

    struct SwitchParams(session_key: Key) {
        leaf_entry_id: Id,
    }
}

pub async fn rewind(call: Call<'_>, params: EntryParams) -> Result<impl Payload> {
    let (key, entry_id) = (call.key(&params)?, &params.entry_id);
    Ok(object! { editor_text: call.service.rewind(call.caller, &key, entry_id).await? })
}

pub async fn fork(call: Call<'_>, params: EntryParams) -> Result<impl Payload> {
    let (key, entry_id) = (call.key(&params)?, &params.entry_id);
    let (fork, text) = call.service.fork(call.caller, &key, entry_id).await?;
    Ok(object! { session_key: fork.key.as_str().to_owned(), editor_text: text })
}

pub async fn list(call: Call<'_>, params: ListParams) -> Result<impl Payload> {
    let key = call.key(&params)?;
    let (ends, active_id) = call.service.branch_ends(call.caller, &key).await?;
    let branches = ends.iter().map(|end| {
        let shown = end.placed().map(|message| message.shown);
        let time = shown.and_then(|shown| Timestamp::from_millisecond(shown.timestamp()?).ok());
        object! {
            leaf_entry_id: end.id.clone(),
            headline: headline(shown.map_or("", |shown| &shown.text), HEADLINE_CHARS),
            message_count: end.depth,
            active: active_id.as_ref() == Some(&end.id),
            ?updated_at: time.map(|time| format!("{time:.3}")),
        }
    });
    Ok(object! { branches: Vec::from_iter(branches) })
}

pub async fn switch(call: Call<'_>, params: SwitchParams) -> Result<impl Payload> {
    let (key, leaf) = (call.key(&params)?, &params.leaf_entry_id);
    call.service.switch_branch(call.caller, &key, leaf).await?;
    Ok(object! {})
}
