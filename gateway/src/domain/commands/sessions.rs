//! Creating, editing, resetting and deleting sessions.

use claw_config::ThinkingLevel;
use serde_json::{Value, json};

use crate::domain::{
    Assignment, Caller, Decided, Decision, Error, Outcome, SendPolicy, Session, TreeChange,
};
use crate::transcript::{AbortCause, Content};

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
    /// For the caller alone.
    pub unread: Option<bool>,
}

/// Creates the session if it is missing.
pub fn patch(
    decision: &mut Decision<'_>,
    caller: &Caller,
    patch: &Patch,
    reason: &str,
) -> Decided<()> {
    fn set<T: Clone>(field: &mut T, value: &Option<T>) {
        if let Some(value) = value {
            field.clone_from(value);
        }
    }
    decision.open_session(caller)?;
    let session = decision.session();
    if patch
        .archived
        .is_some_and(|archived| archived != session.archived)
    {
        caller.require_owner(session)?;
    }
    check_session_id(session, patch.expected_session_id.as_deref())?;
    set(&mut session.label, &patch.label);
    set(&mut session.archived, &patch.archived);
    set(&mut session.details.model, &patch.model);
    set(&mut session.details.thinking_level, &patch.thinking_level);
    set(&mut session.details.verbose_level, &patch.verbose_level);
    set(&mut session.details.send_policy, &patch.send_policy);
    set(&mut session.details.pinned, &patch.pinned);
    if let Some(is_unread) = patch.unread {
        session.set_unread(caller.user_id(), is_unread);
    }
    decision.announce(reason);
    Ok(())
}

/// Ends the session's runs, and starts its history and context afresh. Returns the runs ended.
pub fn reset(
    decision: &mut Decision<'_>,
    caller: &Caller,
    expected_session_id: Option<&str>,
) -> Decided<Vec<Assignment>> {
    decision.open_session(caller)?;
    check_session_id(decision.session(), expected_session_id)?;
    caller.require_owner(decision.session())?;
    let ended = end_all_runs(decision, caller)?;
    decision.apply_storage_limit();
    decision.append_new(None, Content::Reset);
    decision.announce("reset");
    decision.audit(caller, "reset", Value::Null);
    Ok(ended)
}

/// Returns the runs ended, or `None` if there is no such session.
pub fn delete(
    decision: &mut Decision<'_>,
    caller: &Caller,
    archived_only: bool,
    expected_session_id: Option<&str>,
) -> Decided<Option<Vec<Assignment>>> {
    let session = decision.session();
    if !session.is_stored() {
        return Ok(None);
    }
    check_session_id(session, expected_session_id)?;
    caller.require_owner(session)?;
    if archived_only && !session.archived {
        return Err(Error::NotArchived.into());
    }
    let ended = end_all_runs(decision, caller)?;
    remove(decision, caller, Value::Null);
    Ok(Some(ended))
}

/// Deletes the session if it has been idle since `before`. Returns whether it did.
pub fn expire(decision: &mut Decision<'_>, before: i64) -> Decided<bool> {
    let state = decision.state();
    let is_due =
        state.session.is_stored() && state.session.updated_at < before && state.runs.is_empty();
    if is_due {
        let gateway = Caller::gateway(state.session.key.tenant.clone());
        remove(decision, &gateway, json!({"cause": "retention"}));
        // Every one-off session ends so, and the records would outlast them by a year.
        if decision.session().details.one_off {
            decision.changes.audit.clear();
        }
    }
    Ok(is_due)
}

fn remove(decision: &mut Decision<'_>, caller: &Caller, details: Value) {
    decision.changes.tree = Some(TreeChange::DeleteSession);
    decision.announce("delete");
    decision.audit(caller, "delete", details);
}

fn end_all_runs(decision: &mut Decision<'_>, caller: &Caller) -> Decided<Vec<Assignment>> {
    let mut ended = Vec::new();
    for run in decision.state().runs.clone() {
        if !caller.may_stop(&run) {
            return Err(Error::RunOfAnotherUser.into());
        }
        ended.push(run.assignment(&decision.session().key));
        decision.end(
            run,
            Outcome::Aborted {
                cause: AbortCause::Reset,
            }
            .into(),
        )?;
    }
    Ok(ended)
}

fn check_session_id(session: &Session, expected: Option<&str>) -> Result<(), Error> {
    let is_same = expected.is_none_or(|expected| expected == session.session_id);
    is_same.then_some(()).ok_or(Error::SessionChanged)
}
