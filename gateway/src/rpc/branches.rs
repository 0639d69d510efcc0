//! A session's branches.

use serde::Deserialize;
use serde_json::{Value, json};

use super::params::{Id, Key};
use super::{Answer, Call, ok, without_nulls};
use crate::transcript::headline;

const HEADLINE_CHARS: usize = 120;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EntryParams {
    session_key: Key,
    agent_id: Option<Id>,
    entry_id: Id,
}

pub async fn rewind(call: Call<'_>) -> Answer {
    let params: EntryParams = call.params("")?;
    let key = call.key(&params.session_key, &params.agent_id)?;
    ok(json!({"editorText": call.runner.rewind(call.caller, &key, &params.entry_id).await?}))
}

pub async fn fork(call: Call<'_>) -> Answer {
    let params: EntryParams = call.params("")?;
    let key = call.key(&params.session_key, &params.agent_id)?;
    let (fork, text) = call
        .runner
        .fork(call.caller, &key, &params.entry_id)
        .await?;
    ok(json!({"sessionKey": fork.key.as_str(), "editorText": text}))
}

pub async fn list(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        session_key: Key,
        agent_id: Option<Id>,
    }
    let params: Params = call.params("")?;
    let store = &call.runner.store;
    let Some(session) = store
        .session(&call.key(&params.session_key, &params.agent_id)?)
        .await?
    else {
        return ok(json!({"branches": []}));
    };
    let ends = store.branch_ends(&session).await?;
    let branches = ends.iter().map(|end| {
        let shown = end.placed().map(|message| message.shown);
        without_nulls(json!({
            "leafEntryId": end.id,
            "headline": shown.map_or_else(String::new, |shown| headline(&shown.text, HEADLINE_CHARS)),
            "messageCount": end.depth,
            "updatedAt": shown.and_then(|shown| jiff::Timestamp::from_millisecond(shown.timestamp()?).ok()).map(|time| format!("{time:.3}")),
            "active": session.leaf_id.as_ref() == Some(&end.id),
        }))
    });
    ok(json!({"branches": branches.collect::<Value>()}))
}

pub async fn switch(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        session_key: Key,
        agent_id: Option<Id>,
        leaf_entry_id: Id,
    }
    let params: Params = call.params("")?;
    call.runner
        .switch_branch(
            call.caller,
            &call.key(&params.session_key, &params.agent_id)?,
            &params.leaf_entry_id,
        )
        .await?;
    ok(json!({}))
}
