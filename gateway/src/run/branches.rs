//! Moving about in a transcript's tree: rewind, switch, restore, and copies into new sessions.

use claw_protocol::ErrorShape;
use serde_json::json;

use super::{Caller, Result, Runner, refusal, session_not_found};
use crate::store::{Found, Locked, RunKind, Session, SessionKey};
use crate::transcript::{Content, new_id, show_user_text};

impl Runner {
    /// Goes back to just before a user's message, and returns its text for editing.
    pub async fn rewind(
        &self,
        caller: &Caller,
        key: &SessionKey,
        entry_id: &str,
    ) -> Result<String> {
        let mut locked = self.lock_idle(caller, key).await?;
        let (parent_id, text) = user_message(locked.entry(entry_id).await?)?;
        caller
            .audit(&mut locked, "rewind", json!({"entryId": entry_id}))
            .await?;
        self.move_leaf(locked, parent_id.as_deref(), "rewind")
            .await?;
        Ok(text)
    }

    /// Like a rewind, but into a new session. The source is left as it is.
    pub async fn fork(
        &self,
        caller: &Caller,
        key: &SessionKey,
        entry_id: &str,
    ) -> Result<(Session, String)> {
        let source = self
            .store
            .session(key)
            .await?
            .ok_or_else(session_not_found)?;
        let (parent_id, text) = user_message(self.store.entry(&source, entry_id).await?)?;
        Ok((
            self.copy(caller, &source, parent_id.as_deref()).await?,
            text,
        ))
    }

    pub async fn switch_branch(
        &self,
        caller: &Caller,
        key: &SessionKey,
        leaf_id: &str,
    ) -> Result<()> {
        let mut locked = self.lock_idle(caller, key).await?;
        if locked.session.leaf_id.as_deref() == Some(leaf_id) {
            return Ok(());
        }
        if !locked.is_tip(leaf_id).await? {
            return Err(refusal(
                "leafEntryId is not the end of one of this session's branches",
                "branch-not-found",
            ));
        }
        caller
            .audit(&mut locked, "switch", json!({"leafEntryId": leaf_id}))
            .await?;
        self.move_leaf(locked, Some(leaf_id), "branch-switch")
            .await
            .map(drop)
    }

    /// Goes back to just before a compaction. Returns the session and the checkpoint.
    pub async fn restore_checkpoint(
        &self,
        caller: &Caller,
        key: &SessionKey,
        checkpoint_id: &str,
    ) -> Result<(Session, Found)> {
        let mut locked = self.lock_idle(caller, key).await?;
        let found = checkpoint(locked.entry(checkpoint_id).await?)?;
        caller
            .audit(
                &mut locked,
                "restore",
                json!({"checkpointId": checkpoint_id}),
            )
            .await?;
        Ok((
            self.move_leaf(locked, found.parent_id.as_deref(), "checkpoint-restore")
                .await?,
            found,
        ))
    }

    /// Like a restore, but into a new session.
    pub async fn branch_checkpoint(
        &self,
        caller: &Caller,
        source: &Session,
        checkpoint_id: &str,
    ) -> Result<(Session, Found)> {
        let found = checkpoint(self.store.entry(source, checkpoint_id).await?)?;
        Ok((
            self.copy(caller, source, found.parent_id.as_deref())
                .await?,
            found,
        ))
    }

    async fn lock_idle(&self, caller: &Caller, key: &SessionKey) -> Result<Locked> {
        let locked = self.store.lock(key).await?.ok_or_else(session_not_found)?;
        caller.require_owner(&locked)?;
        require_idle(&locked)?;
        Ok(locked)
    }

    async fn move_leaf(
        &self,
        mut locked: Locked,
        leaf_id: Option<&str>,
        reason: &str,
    ) -> Result<Session> {
        locked.move_leaf(leaf_id).await?;
        locked.changed(reason);
        Ok(self.commit(locked).await?)
    }

    async fn copy(
        &self,
        caller: &Caller,
        source: &Session,
        leaf_id: Option<&str>,
    ) -> Result<Session> {
        let agent = &self.agents.of(&source.key).id;
        let key = SessionKey::new(
            source.key.tenant.clone(),
            &format!("agent:{agent}:{}", new_id()),
        );
        let mut locked = self.lock_or_create(caller, &key).await?;
        let details = &mut locked.session.details;
        details.title.clone_from(&source.details.title);
        details.model.clone_from(&source.details.model);
        details.thinking_level = source.details.thinking_level;
        locked.copy_path(source, leaf_id).await?;
        if locked.session.leaf_id.as_deref() != leaf_id {
            // The source was deleted meanwhile.
            return Err(session_not_found());
        }
        locked.changed("fork");
        Ok(self.commit(locked).await?)
    }
}

/// A background command writes nothing into the transcript, so it can go on.
pub(super) fn require_idle(locked: &Locked) -> Result<()> {
    if locked
        .runs()
        .iter()
        .all(|run| run.kind == RunKind::Background)
    {
        return Ok(());
    }
    let busy = ErrorShape::retry_later(
        "the session has a run in progress or waiting: let it end, or abort it",
    );
    Err(busy.with_details(json!({"reason": "session-busy"})))
}

/// The parent and the shown text of a user's message on the active path.
fn user_message(found: Option<Found>) -> Result<(Option<String>, String)> {
    let found = found
        .filter(|found| found.active)
        .ok_or_else(|| refusal("entryId is not on the active branch", "entry-not-found"))?;
    match found.entry.body.content {
        Content::User(message) => Ok((found.parent_id, show_user_text(&message.text))),
        Content::Command { text } => Ok((found.parent_id, text)),
        _ => Err(refusal("entryId is not a user message", "not-user-message")),
    }
}

fn checkpoint(found: Option<Found>) -> Result<Found> {
    found
        .filter(|found| matches!(found.entry.body.content, Content::Compaction(_)))
        .ok_or_else(|| refusal("checkpoint not found", "checkpoint-not-found"))
}
