//! An admin's messages, written straight into a transcript.

use serde_json::json;

use crate::domain::{Caller, Decided, Decision, Outcome, RunKind, RunOptions};
use crate::transcript::{Body, Content, UserMessage};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Injection {
    /// Is shown as the assistant's, and starts no run.
    Note,
    System,
    User,
}

pub struct Injected {
    pub message_id: String,
    /// The run that it started.
    pub run_id: Option<String>,
}

pub fn inject(
    decision: &mut Decision<'_>,
    caller: &Caller,
    form: Injection,
    text: &str,
    idempotency_key: Option<&str>,
) -> Decided<Injected> {
    match form {
        Injection::Note => decision.require_session()?,
        Injection::System | Injection::User => decision.open_session(caller)?,
    }
    let run_id = idempotency_key.map_or_else(|| decision.new_id(), str::to_owned);
    let request = [b"inject", &[form as u8][..], text.as_bytes()];
    let mut run = decision.new_run(caller, &run_id, request, RunOptions::default());
    if let Some(earlier) = decision.earlier_use(&run)? {
        return Ok(Injected {
            message_id: earlier.entry_id.clone(),
            run_id: (earlier.kind == RunKind::Turn).then_some(run_id),
        });
    }

    let starts_run = form != Injection::Note && decision.state().turn().is_none();
    let injected = Injected {
        message_id: run.entry_id.clone(),
        run_id: starts_run.then_some(run_id),
    };
    let text = text.to_owned();
    let content = match form {
        Injection::Note => Content::Note { text },
        Injection::System => Content::System { text },
        Injection::User => Content::User(UserMessage {
            text,
            ..UserMessage::default()
        }),
    };
    let body = Body {
        injected_by: Some(caller.name.clone()),
        ..decision.body(injected.run_id.as_deref(), content)
    };
    decision.append(&run.entry_id, body);
    decision.audit(caller, "inject", json!({"messageId": run.entry_id}));
    decision.apply_storage_limit();
    if starts_run {
        decision.apply_limits(&run);
        decision.start(run, decision.pod());
    } else if idempotency_key.is_some() {
        (run.kind, run.options.silent) = (RunKind::Receipt, true);
        decision.end(run, Outcome::Final.into())?;
    }
    Ok(injected)
}
