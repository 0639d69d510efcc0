//! Send, abort and inject.

use claw_config::QueueMode;
use claw_protocol::{ErrorCode, ErrorShape};

use super::attachments::{self, AttachmentParams};
use super::declaration::{
    Call, Either, Failure, Id, Int, Key, Params, Payload, Prose, Text, Thinking, to_json,
};
use crate::domain::commands::{AbortTarget, Accepted, Injection};
use crate::domain::{Message, Outcome, Result, RunOptions, RunState};
use crate::json::nullable;

params! {
    struct SendParams(session_key: Key) {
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
    ignores "deliver intent fastMode fastAutoOnSeconds originatingChannel originatingTo originatingAccountId originatingThreadId \
        toolBindings systemInputProvenance systemProvenanceReceipt expectedSessionRoutingContract expectedPermissionMode \
        expectedToolOverrides mentions workContext __controlUiReconnectResume"

    struct AbortParams(session_key: Option<Key>) {
        run_id: Option<Id>,
        preserve_side_runs: Option<bool>,
    }

    struct AbortSessionParams(key: Option<Key>) {
        run_id: Option<Id>,
    }
    ignores "clearQueued"

    struct InjectParams(session_key: Key) {
        message: Option<Text<1, { usize::MAX }>>,
        label: Option<Text<0, 100>>,
        content: Option<Text<1, { usize::MAX }>>,
        as_system: Option<bool>,
        idempotency_key: Option<Id>,
    }
}

pub async fn send(call: Call<'_>, params: SendParams) -> Result<impl Payload, Box<Failure>> {
    let key = call.key(&params)?;
    let timeout_ms = params.timeout_ms.map(|Int(ms)| ms.unsigned_abs());
    let mut message = Message {
        key,
        run_id: params.idempotency_key.into(),
        text: params.message.into(),
        uploads: attachments::receive(call, params.attachments.unwrap_or_default()).await?,
        reply_to_id: params.reply_to_id.map(String::from),
        expected_leaf: params.expected_leaf_entry_id.map(|id| id.map(String::from)),
        session_id: params.session_id.map(String::from),
        is_one_off: false,
        allows_commands: params.suppress_command_interpretation != Some(true),
        options: RunOptions {
            queue_mode: params.queue_mode,
            timeout_ms: timeout_ms.filter(|&ms| ms > 0),
            thinking: params.thinking.map(|Thinking(level)| level),
            ..RunOptions::default()
        },
    };
    let accepted = attachments::send(call, &mut message).await?;
    let (run_id, interrupted) = (message.run_id, matches!(accepted, Accepted::Interrupted(_)));
    let (status, abort) = match accepted {
        Accepted::Stopped(run_ids) => return Ok(Either::Right(aborted(run_ids))),
        Accepted::Stored | Accepted::Interrupted(_) => ("started", None),
        Accepted::Repeated(run) => repeated(&run_id, run.state)?,
    };
    Ok(Either::Left(object! {
        run_id,
        status,
        ?interrupted_active_run: interrupted.then_some(true),
        ..abort
    }))
}

/// The status of the run that an idempotency key started before, and details if it was aborted.
fn repeated(
    run_id: &str,
    state: RunState,
) -> Result<(&'static str, Option<impl Payload + use<>>), Box<Failure>> {
    let RunState::Ended {
        ending, ended_at, ..
    } = state
    else {
        return Ok(("in_flight", None));
    };
    match ending.outcome {
        Outcome::Final => Ok(("ok", None)),
        Outcome::Aborted { cause } => {
            let reason = cause.stop_reason();
            let abort = object! { summary: "aborted", stop_reason: reason, ended_at };
            Ok(("timeout", Some(abort)))
        }
        Outcome::Error { message, .. } => Err(Box::new(Failure {
            error: ErrorShape::new(ErrorCode::Unavailable, &message),
            payload: Some(to_json(
                object! { run_id, status: "error", summary: message },
            )),
        })),
    }
}

pub async fn abort(call: Call<'_>, mut params: AbortParams) -> Result<impl Payload> {
    let (run_id, spares_background) = (params.run_id.take(), params.preserve_side_runs);
    let run_ids = abort_runs(call, &params, run_id, spares_background == Some(true));
    Ok(aborted(run_ids.await?))
}

pub async fn abort_session(call: Call<'_>, mut params: AbortSessionParams) -> Result<impl Payload> {
    let run_id = params.run_id.take();
    let run_ids = abort_runs(call, &params, run_id, false).await?;
    Ok(object! {
        ok: true,
        aborted_run_id: run_ids.first().cloned(),
        status: if run_ids.is_empty() { "no-active-run" } else { "aborted" },
    })
}

async fn abort_runs(
    call: Call<'_>,
    params: &impl Params,
    run_id: Option<Id>,
    spares_background: bool,
) -> Result<Vec<String>> {
    let key = call.optional_key(params)?;
    if key.is_none() && run_id.is_none() {
        return Err(call.invalid("a session key or a runId is required"));
    }
    let target = AbortTarget {
        run_id: run_id.map(String::from),
        spares_background,
    };
    call.service.abort(call.caller, key.as_ref(), &target).await
}

fn aborted(run_ids: Vec<String>) -> impl Payload {
    object! { ok: true, aborted: !run_ids.is_empty(), run_ids }
}

pub async fn inject(call: Call<'_>, params: InjectParams) -> Result<impl Payload> {
    let key = call.key(&params);
    let (message, content) = (params.message, params.content);
    let (form, text) = match (message, params.label, content, params.as_system) {
        (Some(message), Some(label), None, None) if !label.trim().is_empty() => (
            Injection::Note,
            format!("[{}]\n\n{}", label.trim(), &*message),
        ),
        (Some(message), _, None, None) => (Injection::Note, message.into()),
        (None, None, Some(content), Some(true)) => (Injection::System, content.into()),
        (None, None, Some(content), _) => (Injection::User, content.into()),
        _ => return Err(call.invalid(
            "give either message, with an optional label, or content, with an optional asSystem",
        )),
    };
    let (key, once) = (key?, params.idempotency_key.as_deref());
    let injecting = call.service.inject(call.caller, &key, form, &text, once);
    let injected = injecting.await?;
    Ok(object! { ok: true, message_id: injected.message_id, ?run_id: injected.run_id })
}
