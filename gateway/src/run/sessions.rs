//! Creating, editing, resetting and deleting sessions.

use claw_config::ThinkingLevel;
use futures_util::future::join_all;
use serde_json::Value;

use super::{Caller, Result, Runner, refusal};
use crate::cluster::Order;
use crate::store::{Assignment, Locked, Outcome, SendPolicy, Session, SessionKey};
use crate::transcript::{AbortCause, Body, Content, new_id};

/// Edits to a session. `Some(None)` clears a setting.
#[derive(Default)]
pub struct Patch {
    pub expected_session_id: Option<String>,
    pub label: Option<Option<String>>,
    pub model: Option<Option<String>>,
    pub thinking_level: Option<Option<ThinkingLevel>>,
    pub verbose_level: Option<Option<String>>,
    pub send_policy: Option<Option<SendPolicy>>,
    pub archived: Option<bool>,
    pub pinned: Option<bool>,
}

impl Patch {
    fn apply(self, session: &mut Session) {
        fn set<T>(field: &mut T, value: Option<T>) {
            if let Some(value) = value {
                *field = value;
            }
        }
        set(&mut session.label, self.label);
        set(&mut session.archived, self.archived);
        set(&mut session.details.model, self.model);
        set(&mut session.details.thinking_level, self.thinking_level);
        set(&mut session.details.verbose_level, self.verbose_level);
        set(&mut session.details.send_policy, self.send_policy);
        set(&mut session.details.pinned, self.pinned);
    }
}

impl Runner {
    /// Creates the session if it is missing.
    pub async fn patch(
        &self,
        caller: &Caller,
        key: &SessionKey,
        patch: Patch,
        reason: &str,
    ) -> Result<Session> {
        let mut locked = self.lock_or_create(caller, key).await?;
        if patch
            .archived
            .is_some_and(|archived| archived != locked.session.archived)
        {
            caller.require_owner(&locked)?;
        }
        check_session_id(&locked.session, patch.expected_session_id.as_deref())?;
        patch.apply(&mut locked.session);
        locked.changed(reason);
        Ok(self.commit(locked).await?)
    }

    pub async fn reset(
        &self,
        caller: &Caller,
        key: &SessionKey,
        expected_session_id: Option<&str>,
    ) -> Result<Session> {
        let mut locked = self.lock_or_create(caller, key).await?;
        check_session_id(&locked.session, expected_session_id)?;
        let ended = reset(&mut locked, caller).await?;
        self.commit_and_release(locked, ended).await
    }

    /// Returns whether there was such a session.
    pub async fn delete(
        &self,
        caller: &Caller,
        key: &SessionKey,
        archived_only: bool,
        expected_session_id: Option<&str>,
    ) -> Result<bool> {
        let Some(mut locked) = self.store.lock(key).await? else {
            return Ok(false);
        };
        check_session_id(&locked.session, expected_session_id)?;
        caller.require_owner(&locked)?;
        if archived_only && !locked.session.archived {
            return Err(refusal("the session is not archived", "not-archived"));
        }
        let ended = end_all_runs(&mut locked, caller).await?;
        locked.delete().await?;
        caller.audit(&mut locked, "delete", Value::Null).await?;
        self.commit_and_release(locked, ended).await?;
        if let Err(error) = self.store.erase_deleted().await {
            tracing::warn!("deleted text stays in the database's log for now: {error}");
        }
        Ok(true)
    }

    /// Commits, then tells the holders of runs that the transaction has ended under them. Waiting
    /// for them means that the caller's next request finds their tokens counted.
    pub(super) async fn commit_and_release(
        &self,
        locked: Locked,
        ended: Vec<Assignment>,
    ) -> Result<Session> {
        let session = self.commit(locked).await?;
        let releases = ended
            .into_iter()
            .map(|it| self.ask_holder(it, Order::Release));
        join_all(releases).await;
        Ok(session)
    }
}

/// Ends the session's runs and starts history and context afresh. Returns the runs ended.
pub(super) async fn reset(locked: &mut Locked, caller: &Caller) -> Result<Vec<Assignment>> {
    caller.require_owner(locked)?;
    let ended = end_all_runs(locked, caller).await?;
    locked.append(&new_id(), Body::new(Content::Reset)).await?;
    locked.changed("reset");
    caller.audit(locked, "reset", Value::Null).await?;
    Ok(ended)
}

async fn end_all_runs(locked: &mut Locked, caller: &Caller) -> Result<Vec<Assignment>> {
    caller.require_may_stop_all(locked.runs())?;
    let ended: Vec<_> = locked
        .runs()
        .iter()
        .map(|run| run.assignment(&locked.session.key))
        .collect();
    for assignment in &ended {
        locked
            .end_run(
                assignment.run,
                Outcome::Aborted {
                    cause: AbortCause::Reset,
                }
                .into(),
            )
            .await?;
    }
    Ok(ended)
}

fn check_session_id(session: &Session, expected: Option<&str>) -> Result<()> {
    match expected {
        Some(expected) if expected != session.session_id => Err(refusal(
            "the session has changed: reload it and try again",
            "session-changed",
        )),
        _ => Ok(()),
    }
}
