//! Making another path of a transcript the active one, and copying a path into a new session.

use serde_json::json;

use crate::domain::{
    Branch, Caller, Decided, Decision, Error, Lookup, Permission, RunKind, SendPolicy, Session,
    StoredEntry, TreeChange, Undecided,
};
use crate::transcript::{Content, show_user_text};

/// Goes back to just before a user's message, and returns its text for editing.
pub fn rewind(decision: &mut Decision<'_>, caller: &Caller, entry_id: &str) -> Decided<String> {
    decision.require_session()?;
    require_own_and_idle(decision, caller)?;
    let (parent_id, text) = user_message(decision.entry(entry_id)?)?;
    decision.audit(caller, "rewind", json!({"entryId": entry_id}));
    switch_to(decision, parent_id, "rewind").map(|()| text)
}

/// Begins an empty branch, unless the session is empty or has seen the request's idempotency key.
pub fn start_over(decision: &mut Decision<'_>, caller: &Caller) -> Decided<()> {
    if decision.session().depth == 0 || decision.lookups.earlier_run.is_some() {
        return Ok(());
    }
    // Otherwise the branch would be left for a message that is then refused.
    if decision.session().details.send_policy == Some(SendPolicy::Deny) {
        return Err(Error::SendBlocked.into());
    }
    caller.require(Permission::Manage)?;
    require_own_and_idle(decision, caller)?;
    let next = decision.new_run(caller, "", [], Default::default());
    decision.apply_limits(&next);
    decision.audit(caller, "rewind", json!({"cause": "history"}));
    switch_to(decision, None, "rewind")
}

pub fn switch_branch(decision: &mut Decision<'_>, caller: &Caller, leaf_id: &str) -> Decided<()> {
    decision.require_session()?;
    require_own_and_idle(decision, caller)?;
    if decision.session().leaf_id.as_deref() == Some(leaf_id) {
        return Ok(());
    }
    if !decision.entry(leaf_id)?.is_some_and(|stored| stored.is_tip) {
        return Err(Error::BranchNotFound.into());
    }
    decision.audit(caller, "switch", json!({"leafEntryId": leaf_id}));
    switch_to(decision, Some(leaf_id), "branch-switch")
}

/// Goes back to just before a compaction, and returns that compaction.
pub fn restore_checkpoint(
    decision: &mut Decision<'_>,
    caller: &Caller,
    checkpoint_id: &str,
) -> Decided<StoredEntry> {
    decision.require_session()?;
    require_own_and_idle(decision, caller)?;
    let stored = checkpoint(decision.entry(checkpoint_id)?)?;
    decision.audit(caller, "restore", json!({"checkpointId": checkpoint_id}));
    switch_to(decision, stored.parent_id.as_deref(), "checkpoint-restore").map(|()| stored.clone())
}

/// The first commit of a session into which the path to `leaf_id` in `source` has been copied.
pub fn fork(
    decision: &mut Decision<'_>,
    caller: &Caller,
    source: &Session,
    leaf_id: Option<&str>,
) -> Decided<()> {
    decision.require_session()?;
    decision.open_session(caller)?;
    let details = &mut decision.session().details;
    details.title.clone_from(&source.details.title);
    details.model.clone_from(&source.details.model);
    details.thinking_level = source.details.thinking_level;
    details.has_files = source.details.has_files;
    take_branch(decision, leaf_id)?;
    decision.announce("fork");
    Ok(())
}

/// A background run writes nothing into the transcript, so it does not count as busy.
pub(super) fn require_own_and_idle(
    decision: &mut Decision<'_>,
    caller: &Caller,
) -> Result<(), Error> {
    caller.require_owner(decision.session())?;
    let is_idle = decision
        .state()
        .runs
        .iter()
        .all(|run| run.kind == RunKind::Background);
    is_idle.then_some(()).ok_or(Error::SessionBusy)
}

/// The parent and the shown text of a user's message on the active path.
pub fn user_message(stored: Option<&StoredEntry>) -> Result<(Option<&str>, String), Error> {
    let stored = stored
        .filter(|it| it.is_active)
        .ok_or(Error::EntryNotFound)?;
    let text = match &stored.entry.body.content {
        Content::User(message) => show_user_text(&message.text),
        Content::Command { text } => text.clone(),
        _ => return Err(Error::NotUserMessage),
    };
    Ok((stored.parent_id.as_deref(), text))
}

pub fn checkpoint(stored: Option<&StoredEntry>) -> Result<&StoredEntry, Error> {
    let compaction = stored.filter(|it| matches!(it.entry.body.content, Content::Compaction(_)));
    compaction.ok_or(Error::CheckpointNotFound)
}

fn switch_to(decision: &mut Decision<'_>, leaf_id: Option<&str>, reason: &str) -> Decided<()> {
    decision.changes.tree = Some(TreeChange::Switch(take_branch(decision, leaf_id)?));
    decision.session().session_id = decision.new_id();
    decision.announce(reason);
    Ok(())
}

/// Makes the session end at `leaf_id`.
fn take_branch(decision: &mut Decision<'_>, leaf_id: Option<&str>) -> Decided<Branch> {
    let branch = match (leaf_id, &decision.lookups.branch) {
        (None, _) => Branch::default(),
        (Some(id), None) => return Err(Undecided::Needs(Lookup::Branch(id.to_owned()))),
        // It is missing only if its session was deleted meanwhile.
        (Some(_), Some(branch)) => branch.clone().ok_or(Error::SessionNotFound)?,
    };
    let session = decision.session();
    (session.leaf_id, session.depth) = (branch.leaf_id.clone(), branch.depth);
    session.history_start = branch.reset_depth.max(1);
    session.context_start = branch.kept_depth.max(session.history_start);
    session.details.last_usage = None;
    session.details.title.take_if(|_| branch.depth == 0);
    Ok(branch)
}
