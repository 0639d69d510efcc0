//! How sessions look on the wire, in results and in events.

use claw_config::{Agent, ThinkingLevel};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Api;
use crate::model::Model;
use crate::store::{Session, SessionKey};
use crate::transcript::Placed;

/// Where each text of a message is cut, unless the client asks otherwise.
pub const DEFAULT_MAX_CHARS: usize = 8000;

/// The payload of `session.message`, and an item of a cursor's delta.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionMessage<'a> {
    session_key: &'a str,
    message_id: &'a str,
    message_seq: i64,
    message: Box<RawValue>,
    session: &'a Value,
}

impl<'a> SessionMessage<'a> {
    pub fn new(
        key: &'a SessionKey,
        message: Placed<'a>,
        max_chars: usize,
        session: &'a Value,
    ) -> Self {
        Self {
            session_key: key.as_str(),
            message_id: message.id,
            message_seq: message.depth,
            message: message.to_bounded_json(max_chars),
            session,
        }
    }
}

impl Api {
    /// A row of `sessions.list`, and history's `sessionInfo`.
    pub fn session_info(&self, key: &SessionKey, session: Option<&Session>) -> Value {
        let agents = &self.runner.agents;
        let mut info = json!({
            "key": key.as_str(),
            "kind": if key.as_str() == "global" { "global" } else { "direct" },
            "agentId": key.agent_id().unwrap_or(&agents.default_agent().id),
            "hasActiveRun": session.is_some_and(Session::is_busy),
            "activeLeafEntryId": session.and_then(|session| session.leaf_id.as_deref()),
        });
        let Some(session) = session else { return info };
        let (details, model) = (&session.details, agents.model_of(session));
        let more = json!({
            "sessionId": session.session_id,
            "updatedAt": session.updated_at,
            "label": session.label,
            "displayName": session.label.as_ref().or(details.title.as_ref()),
            "derivedTitle": details.title,
            "createdBy": details.created_by,
            "archived": session.archived,
            "pinned": details.pinned,
            "status": if session.is_busy() { Some("running") } else { details.last_status.as_deref() },
            "lastRunError": details.last_error,
            "activeRunIds": details.open_runs,
            "modelProvider": model.provider,
            "model": model.id,
            "contextTokens": model.context_window(),
            "thinkingLevel": details.thinking_level,
            "thinkingDefault": thinking_default(agents.of(key), &model),
            "thinkingLevels": thinking_levels(&model),
            "verboseLevel": details.verbose_level,
            "sendPolicy": details.send_policy,
            "inputTokens": details.last_usage.map(|usage| usage.input),
            "outputTokens": details.last_usage.map(|usage| usage.output),
            "totalTokens": details.last_usage.map(|usage| usage.total()),
        });
        if let (Value::Object(info), Value::Object(more)) = (&mut info, without_nulls(more)) {
            info.extend(more);
        }
        info
    }

    /// The model of the agent's sessions, unless they choose their own.
    pub(super) fn defaults(&self, agent: &Agent) -> Value {
        let model = &self.runner.agents.models.of_agent(&agent.id)[0];
        json!({
            "modelProvider": model.provider,
            "model": model.id,
            "contextTokens": model.context_window(),
            "thinkingDefault": thinking_default(agent, model),
            "thinkingLevels": thinking_levels(model),
        })
    }
}

pub(super) fn thinking_default(agent: &Agent, model: &Model) -> ThinkingLevel {
    agent
        .thinking
        .filter(|_| model.reasons())
        .unwrap_or_else(|| model.own_thinking_level())
}

/// The choices that a client offers for the model.
pub(super) fn thinking_levels(model: &Model) -> Value {
    model
        .thinking_levels()
        .iter()
        .map(|level| json!({"id": level, "label": level}))
        .collect()
}

/// The `entry` of results that change a session.
pub(super) fn session_entry(session: &Session) -> Value {
    let details = &session.details;
    without_nulls(json!({
        "sessionId": session.session_id,
        "updatedAt": session.updated_at,
        "label": session.label,
        "model": details.model,
        "thinkingLevel": details.thinking_level,
        "verboseLevel": details.verbose_level,
        "sendPolicy": details.send_policy,
    }))
}

/// The protocol leaves an unset field out.
pub fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
