//! Following a tenant's sessions, and one session's messages.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::params::{Id, Key};
use super::{Answer, Call, history, listing, ok};
use crate::cluster::Topic;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    key: Key,
    agent_id: Option<Id>,
    /// Names one of several observers of the session on a connection.
    subscription_id: Option<Id>,
    /// The params of a `chat.startup`, to be answered once the subscription holds.
    initial_history: Option<Map<String, Value>>,
}

pub async fn subscribe(call: Call<'_>) -> Answer {
    // The Control UI sends its list's filter along.
    listing::Params::read(call)?;
    let topic = Topic::Commits(call.caller.tenant.clone());
    call.peer.follow(topic, "").await?;
    ok(json!({"subscribed": true}))
}

pub async fn follow(call: Call<'_>) -> Answer {
    let params: Params = call.params("includeApprovals mode")?;
    let key = call.key(&params.key, &params.agent_id)?;
    let observer = params.subscription_id.as_deref().unwrap_or_default();
    call.peer
        .follow(Topic::Session(key.clone()), observer)
        .await?;
    let agent = call.runner.agents.of(&key);
    let mut answer = json!({"subscribed": true, "key": key.as_str(), "agentId": agent.id});
    if let Some(mut wanted) = params.initial_history {
        wanted.insert("sessionKey".to_owned(), key.as_str().into());
        let params = &Value::from(wanted).to_string();
        answer["initialHistory"] = match history::history(Call { params, ..call }).await {
            Ok(payload) => json!({"ok": true, "payload": payload}),
            Err(failure) => json!({"ok": false, "error": failure.error}),
        };
    }
    ok(answer)
}

pub async fn unfollow(call: Call<'_>) -> Answer {
    let params: Params = call.params("mode")?;
    let key = call.key(&params.key, &params.agent_id)?;
    let observer = params.subscription_id.as_deref().unwrap_or_default();
    call.peer.unfollow(&Topic::Session(key.clone()), observer);
    ok(json!({"subscribed": false, "key": key.as_str()}))
}
