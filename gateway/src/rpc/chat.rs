//! Send, abort and inject.

use claw_config::QueueMode;
use claw_protocol::{ErrorCode, ErrorShape};
use serde::Deserialize;
use serde_json::{Value, json};

use super::attachments::{self, AttachmentParams};
use super::params::{Id, Int, Key, Prose, Text, Thinking};
use super::{Answer, Call, Failure, ok, without_nulls};
use crate::json::nullable;
use crate::run::{AbortTarget, Accepted, Injection, Message};
use crate::store::{Outcome, Run, RunOptions};

pub async fn send(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        session_key: Key,
        agent_id: Option<Id>,
        message: Prose,
        idempotency_key: Id,
        attachments: Option<Vec<AttachmentParams>>,
        reply_to_id: Option<Text<0, 256>>,
        session_id: Option<Id>,
        #[serde(default, deserialize_with = "nullable")]
        expected_leaf_entry_id: Option<Option<Id>>,
        queue_mode: Option<QueueMode>,
        timeout_ms: Option<Int<0>>,
        thinking: Option<Thinking>,
        suppress_command_interpretation: Option<bool>,
    }
    let params: Params = call.params(
        "deliver intent fastMode fastAutoOnSeconds originatingChannel originatingTo originatingAccountId originatingThreadId \
         toolBindings systemInputProvenance systemProvenanceReceipt expectedSessionRoutingContract expectedPermissionMode \
         expectedToolOverrides mentions workContext __controlUiReconnectResume",
    )?;
    let run_id = String::from(params.idempotency_key);
    let uploads = attachments::decode(params.attachments.unwrap_or_default())?;
    if params.message.trim().is_empty() && uploads.is_empty() {
        return Err(ErrorShape::invalid("message or attachment required").into());
    }
    let message = Message {
        key: call.writable_key(&params.session_key, &params.agent_id)?,
        run_id: run_id.clone(),
        text: params.message.into(),
        uploads,
        reply_to_id: params.reply_to_id.map(String::from),
        expected_leaf: params
            .expected_leaf_entry_id
            .map(|leaf| leaf.map(String::from)),
        session_id: params.session_id.map(String::from),
        allows_commands: params.suppress_command_interpretation != Some(true),
        options: RunOptions {
            queue_mode: params.queue_mode,
            timeout_ms: params
                .timeout_ms
                .map(|Int(ms)| ms.unsigned_abs())
                .filter(|&ms| ms > 0),
            thinking: params.thinking.map(|Thinking(level)| level),
            ..RunOptions::default()
        },
    };
    match call.runner.send(call.caller, message).await? {
        Accepted::Started { interrupted } => ok(without_nulls(
            json!({"runId": run_id, "status": "started", "interruptedActiveRun": interrupted.then_some(true)}),
        )),
        Accepted::Repeated(run) => repeated(&run),
        Accepted::Stopped(run_ids) => ok(aborted(&run_ids)),
    }
}

/// What became of the run that an idempotency key started before.
fn repeated(run: &Run) -> Answer {
    let run_id = &run.run_id;
    match run.ending.as_ref().map(|ending| &ending.outcome) {
        None => ok(json!({"runId": run_id, "status": "in_flight"})),
        Some(Outcome::Final) => ok(json!({"runId": run_id, "status": "ok"})),
        Some(Outcome::Aborted { cause }) => ok(json!({
            "runId": run_id, "status": "timeout", "summary": "aborted", "stopReason": cause.stop_reason(), "endedAt": run.ended_at,
        })),
        Some(Outcome::Error { message, .. }) => Err(Box::new(Failure {
            error: ErrorShape::new(ErrorCode::Unavailable, message),
            payload: Some(json!({"runId": run_id, "status": "error", "summary": message})),
        })),
    }
}

pub async fn abort(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        session_key: Option<Key>,
        agent_id: Option<Id>,
        run_id: Option<Id>,
        preserve_side_runs: Option<bool>,
    }
    let params: Params = call.params("")?;
    let mut target = abort_target(call, params.session_key, &params.agent_id, params.run_id)?;
    target.spares_background = params.preserve_side_runs == Some(true);
    ok(aborted(&call.runner.abort(call.caller, target).await?))
}

pub async fn abort_session(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        key: Option<Key>,
        agent_id: Option<Id>,
        run_id: Option<Id>,
    }
    let params: Params = call.params("clearQueued")?;
    let target = abort_target(call, params.key, &params.agent_id, params.run_id)?;
    let run_ids = call.runner.abort(call.caller, target).await?;
    let status = if run_ids.is_empty() {
        "no-active-run"
    } else {
        "aborted"
    };
    ok(json!({"ok": true, "abortedRunId": run_ids.first(), "status": status}))
}

fn abort_target(
    call: Call<'_>,
    key: Option<Key>,
    agent_id: &Option<Id>,
    run_id: Option<Id>,
) -> Result<AbortTarget, ErrorShape> {
    if key.is_none() && run_id.is_none() {
        return Err(call.invalid("a session key or a runId is required"));
    }
    Ok(AbortTarget {
        key: key.map(|key| call.key(&key, agent_id)).transpose()?,
        run_id: run_id.map(String::from),
        spares_background: false,
    })
}

fn aborted(run_ids: &[String]) -> Value {
    json!({"ok": true, "aborted": !run_ids.is_empty(), "runIds": run_ids})
}

pub async fn inject(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        session_key: Key,
        agent_id: Option<Id>,
        message: Option<Text<1, { usize::MAX }>>,
        label: Option<Text<0, 100>>,
        content: Option<Text<1, { usize::MAX }>>,
        as_system: Option<bool>,
        idempotency_key: Option<Id>,
    }
    let params: Params = call.params("")?;
    let (form, text) = match (params.message, params.label, params.content, params.as_system) {
        (Some(message), Some(label), None, None) if !label.trim().is_empty() => {
            (Injection::Note, format!("[{}]\n\n{}", label.trim(), &*message))
        }
        (Some(message), _, None, None) => (Injection::Note, message.into()),
        (None, None, Some(content), Some(true)) => (Injection::System, content.into()),
        (None, None, Some(content), _) => (Injection::User, content.into()),
        _ => return Err(call.invalid("give either message, with an optional label, or content, with an optional asSystem").into()),
    };
    let key = call.writable_key(&params.session_key, &params.agent_id)?;
    let injected = call
        .runner
        .inject(
            call.caller,
            &key,
            form,
            text,
            params.idempotency_key.map(String::from),
        )
        .await?;
    ok(without_nulls(
        json!({"ok": true, "messageId": injected.message_id, "runId": injected.run_id}),
    ))
}
