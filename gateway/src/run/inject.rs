//! An admin's messages, written straight into a transcript.

use serde_json::json;

use super::send::{earlier_use, request_hash};
use super::{Caller, Result, Runner, session_not_found};
use crate::store::{NewRun, Outcome, RunKind, RunOptions, SessionKey};
use crate::transcript::{Body, Content, UserMessage, new_id};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Injection {
    /// Stands as the assistant's, and starts nothing.
    Note,
    System,
    User,
}

pub struct Injected {
    pub message_id: String,
    /// The run that it started.
    pub run_id: Option<String>,
}

impl Runner {
    pub async fn inject(
        &self,
        caller: &Caller,
        key: &SessionKey,
        form: Injection,
        text: String,
        idempotency_key: Option<String>,
    ) -> Result<Injected> {
        let is_keyed = idempotency_key.is_some();
        let mut new = NewRun {
            run_id: idempotency_key.unwrap_or_else(new_id),
            kind: RunKind::Receipt,
            owner: caller.owner.clone(),
            request_hash: request_hash([b"inject", &[form as u8][..], text.as_bytes()]),
            entry_id: new_id(),
            options: caller.sign(RunOptions::default()),
        };
        let mut locked = match form {
            Injection::Note => self.store.lock(key).await?.ok_or_else(session_not_found)?,
            Injection::System | Injection::User => self.lock_or_create(caller, key).await?,
        };
        if is_keyed && let Some(run) = earlier_use(&mut locked, &new).await? {
            return Ok(Injected {
                message_id: run.entry_id,
                run_id: (run.kind == RunKind::Turn).then_some(run.run_id),
            });
        }

        let starts_run = form != Injection::Note && locked.turn().is_none();
        let injected = Injected {
            message_id: new.entry_id.clone(),
            run_id: starts_run.then(|| new.run_id.clone()),
        };
        let content = match form {
            Injection::Note => Content::Note { text },
            Injection::System => Content::System { text },
            Injection::User => Content::User(UserMessage {
                text,
                ..UserMessage::default()
            }),
        };
        let body = Body {
            run_id: injected.run_id.clone(),
            injected_by: Some(caller.name.clone()),
            ..Body::new(content)
        };
        locked.append(&new.entry_id, body).await?;
        caller
            .audit(&mut locked, "inject", json!({"messageId": new.entry_id}))
            .await?;
        if starts_run {
            self.check_limits(&mut locked).await?;
            new.kind = RunKind::Turn;
            locked.start_new(new, self.membership.place(key)).await?;
        } else if is_keyed {
            new.options.silent = true;
            locked.record_ended(new, Outcome::Final.into()).await?;
        }
        self.commit(locked).await?;
        Ok(injected)
    }
}
