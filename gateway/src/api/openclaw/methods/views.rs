//! How sessions look on the wire, in results and in events.

use claw_config::{Agent, ThinkingLevel};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::value::RawValue;

use super::declaration::{MessageJson, Payload, to_json};
use crate::domain::{Session, SessionKey};
use crate::model::Model;
use crate::settings::Settings;
use crate::transcript::PlacedMessage;

/// Where each text of a message is cut, unless the client asks otherwise.
pub const DEFAULT_MAX_CHARS: usize = 8000;

/// The payload of `session.message`, and an item of a cursor's delta.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionMessage<'a> {
    session_key: &'a str,
    message_id: &'a str,
    message_seq: i64,
    message: MessageJson,
    session: &'a SessionInfo,
}

impl<'a> SessionMessage<'a> {
    pub fn new(
        key: &'a SessionKey,
        message: PlacedMessage<'a>,
        max_chars: usize,
        session: &'a SessionInfo,
    ) -> Self {
        Self {
            session_key: key.as_str(),
            message_id: message.id,
            message_seq: message.depth,
            message: MessageJson(message.to_bounded_json(max_chars)),
            session,
        }
    }
}

/// A row of `sessions.list`. It is serialised once, because a cursor's items all repeat it.
#[derive(Serialize, JsonSchema)]
pub struct SessionInfo(#[schemars(schema_with = "row_schema")] Box<RawValue>);

impl SessionInfo {
    pub fn new(
        settings: &Settings,
        key: &SessionKey,
        session: Option<&Session>,
        groups: &[String],
    ) -> Self {
        Self(to_json(row(settings, key, session, groups, None)))
    }

    pub(super) fn of(settings: &Settings, session: &Session, groups: &[String]) -> Self {
        Self::new(settings, &session.key, Some(session), groups)
    }

    /// In history it also lists the runs that the caller may stop.
    pub(super) fn with_runs(
        settings: &Settings,
        session: &Session,
        groups: &[String],
        run_ids: &[&str],
    ) -> Self {
        let row = row(settings, &session.key, Some(session), groups, Some(run_ids));
        Self(to_json(row))
    }
}

fn row<'a>(
    settings: &'a Settings,
    key: &'a SessionKey,
    session: Option<&'a Session>,
    groups: &'a [String],
    stoppable_run_ids: Option<&'a [&'a str]>,
) -> impl Payload {
    let agents = &settings.agents;
    let stored = |session: &'a Session| {
        let (details, model) = (&session.details, agents.model_of(session, groups));
        object! {
            archived: session.archived,
            pinned: details.pinned,
            active_run_ids: &details.open_runs,
            session_id: &session.session_id,
            updated_at: session.updated_at,
            ?label: session.label.as_ref(),
            ?display_name: session.label.as_ref().or(details.title.as_ref()),
            ?derived_title: details.title.as_ref(),
            ?created_by: details.created_by.as_ref(),
            ?status: session.is_busy().then_some("running").or(details.last_status.as_deref()),
            ?last_run_error: details.last_error.as_ref(),
            ?thinking_level: details.thinking_level,
            ?verbose_level: details.verbose_level.as_ref(),
            ?send_policy: details.send_policy,
            ?input_tokens: details.last_usage.map(|usage| usage.input),
            ?output_tokens: details.last_usage.map(|usage| usage.output),
            ?total_tokens: details.last_usage.map(|usage| usage.total()),
            ..model_fields(agents.of(key), &model)
        }
    };
    object! {
        key: key.as_str(),
        kind: if key.as_str() == "global" { "global" } else { "direct" },
        agent_id: key.agent_id().unwrap_or(&agents.default_agent().id),
        has_active_run: session.is_some_and(Session::is_busy),
        active_leaf_entry_id: session.and_then(|session| session.leaf_id.as_ref()),
        ?stoppable_run_ids,
        ..session.map(stored)
    }
}

fn row_schema(generator: &mut SchemaGenerator) -> Schema {
    fn of_result<A, B, C, D, E, R: Payload>(
        _: fn(A, B, C, D, E) -> R,
    ) -> fn(&mut SchemaGenerator) -> Schema {
        R::json_schema
    }
    of_result(row)(generator)
}

/// The model of the agent's sessions, unless they choose their own.
pub(super) fn defaults(
    settings: &Settings,
    agent: &Agent,
    groups: &[String],
) -> impl Payload + use<> {
    let agents = &settings.agents;
    model_fields(agent, &agents.first_of(agents.chain_of(agent, groups)))
}

fn model_fields(agent: &Agent, model: &Model) -> impl Payload + use<> {
    object! {
        model_provider: model.provider.clone(),
        model: model.id.clone(),
        context_tokens: model.context_window(),
        ..thinking_fields(agent, model)
    }
}

pub(super) fn thinking_fields(agent: &Agent, model: &Model) -> impl Payload + use<> {
    let configured = agent.thinking.filter(|_| model.reasons());
    let choice = |level: ThinkingLevel| object! { id: level, label: level };
    object! {
        thinking_default: configured.unwrap_or_else(|| model.own_thinking_level()),
        thinking_levels: Vec::from_iter(model.thinking_levels().into_iter().map(choice)),
    }
}

/// What the results of changes to a session have in common.
pub(super) fn changed(session: Session) -> impl Payload {
    let entry = object! {
        session_id: session.session_id,
        updated_at: session.updated_at,
        ?label: session.label,
        ?model: session.details.model,
        ?thinking_level: session.details.thinking_level,
        ?verbose_level: session.details.verbose_level,
        ?send_policy: session.details.send_policy,
    };
    object! { ok: true, key: session.key.as_str().to_owned(), entry }
}
