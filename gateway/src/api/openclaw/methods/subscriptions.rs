//! Following a tenant's sessions, and one session's messages.

use claw_protocol::ErrorShape;
use serde_json::{Map, Value};

use super::declaration::{Call, Id, Key, Params, Payload, Refusal};
use super::history::{HistoryParams, history};
use super::listing::ListParams;
use crate::cluster::Topic;

params! {
    struct FollowParams(key: Key) {
        /// Names one of several observers of the session on a connection.
        subscription_id: Option<Id>,
        /// The params of a `chat.startup`, to be answered once the subscription holds.
        initial_history: Option<Map<String, Value>>,
    }
    ignores "includeApprovals mode"

    struct UnfollowParams(key: Key) {
        subscription_id: Option<Id>,
    }
    ignores "mode initialHistory"
}

/// The Control UI sends its list's filter along.
pub async fn subscribe(call: Call<'_>, _: ListParams) -> Result<impl Payload, ErrorShape> {
    let topic = Topic::Commits(call.caller.tenant.clone());
    call.peer.follow(topic, "").await?;
    Ok(object! { subscribed: true })
}

pub async fn follow(call: Call<'_>, params: FollowParams) -> Result<impl Payload, ErrorShape> {
    let key = call.key(&params)?;
    let observer = params.subscription_id.as_deref().unwrap_or_default();
    let topic = Topic::Session(key.clone());
    call.peer.follow(topic, observer).await?;
    let mut initial_history = None;
    if let Some(mut wanted) = params.initial_history {
        wanted.insert("sessionKey".to_owned(), key.as_str().into());
        let answer = match HistoryParams::read(&Value::from(wanted).to_string()) {
            Ok(params) => history(call, params).await,
            Err(problem) => Err(call.invalid(&problem)),
        };
        let error = answer.as_ref().err().map(|it| Refusal(it.clone().into()));
        initial_history = Some(object! { ok: answer.is_ok(), ?payload: answer.ok(), ?error });
    }
    Ok(object! {
        subscribed: true,
        key: key.as_str().to_owned(),
        agent_id: &call.settings.agents.of(&key).id,
        ?initial_history,
    })
}

pub async fn unfollow(call: Call<'_>, params: UnfollowParams) -> Result<impl Payload, ErrorShape> {
    let key = call.key(&params)?;
    let observer = params.subscription_id.as_deref().unwrap_or_default();
    call.peer.unfollow(&Topic::Session(key.clone()), observer);
    Ok(object! { subscribed: false, key: key.as_str().to_owned() })
}
