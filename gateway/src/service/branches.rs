//! Going to another branch of a transcript, or copying one into a new session.

use std::time::Duration;

use tokio::time::Instant;

use super::Service;
use crate::domain::{
    Caller, Error, Permission, Result, Session, SessionKey, StoredEntry, commands,
};
use crate::transcript::new_id;

const FORK_WAIT: Duration = Duration::from_secs(30);

impl Service {
    /// Goes back to just before a user's message, and returns its text for editing.
    pub async fn rewind(
        &self,
        caller: &Caller,
        key: &SessionKey,
        entry_id: &str,
    ) -> Result<String> {
        caller.require_for(Permission::Manage, key)?;
        let rewinding = self.apply(key, |it| commands::rewind(it, caller, entry_id));
        Ok(rewinding.await?.output)
    }

    /// Like a rewind, but into a new session. The source is left as it is.
    pub async fn fork(
        &self,
        caller: &Caller,
        key: &SessionKey,
        entry_id: &str,
    ) -> Result<(Session, String)> {
        caller.require_for(Permission::Write, key)?;
        let source = self.store.session(key).await?;
        let source = source.ok_or(Error::SessionNotFound)?;
        let stored = self.store.entry(&source, entry_id).await?;
        let (parent_id, text) = commands::user_message(stored.as_ref())?;
        Ok((self.copy(caller, &source, parent_id).await?, text))
    }

    pub async fn switch_branch(
        &self,
        caller: &Caller,
        key: &SessionKey,
        leaf_id: &str,
    ) -> Result<()> {
        caller.require_for(Permission::Manage, key)?;
        let switching = self.apply(key, |it| commands::switch_branch(it, caller, leaf_id));
        switching.await.map(drop)
    }

    /// Goes back to just before a compaction. Returns the session and the compaction.
    pub async fn restore_checkpoint(
        &self,
        caller: &Caller,
        key: &SessionKey,
        checkpoint_id: &str,
    ) -> Result<(Session, StoredEntry)> {
        caller.require_for(Permission::Manage, key)?;
        let restoring = self.apply(key, |it| {
            commands::restore_checkpoint(it, caller, checkpoint_id)
        });
        restoring.await.map(|it| (it.state.session, it.output))
    }

    /// Like a restore, but into a new session.
    pub async fn branch_checkpoint(
        &self,
        caller: &Caller,
        source: &Session,
        checkpoint_id: &str,
    ) -> Result<(Session, StoredEntry)> {
        caller.require_for(Permission::Write, &source.key)?;
        let stored = self.store.entry(source, checkpoint_id).await?;
        let checkpoint = commands::checkpoint(stored.as_ref())?;
        let copy = self.copy(caller, source, checkpoint.parent_id.as_deref());
        Ok((copy.await?, checkpoint.clone()))
    }

    async fn copy(
        &self,
        caller: &Caller,
        source: &Session,
        leaf_id: Option<&str>,
    ) -> Result<Session> {
        let (tenant, settings) = (&source.key.tenant, self.settings.current());
        (settings.agents).require_agent(settings.agents.of(&source.key), &caller.groups)?;
        let _turn = self
            .forks
            .reserve_by(tenant, 1, Instant::now() + FORK_WAIT)
            .await?;
        let mut source = source.clone();
        for id in self.store.files_without_blobs(tenant, source.row).await? {
            if let Some(file) = self.store.file(tenant, &id).await? {
                self.blobs.give_blob(&file, Some(source.row)).await?;
                source.details.has_files = true;
            }
        }
        let name = format!("agent:{}:{}", settings.agents.of(&source.key).id, new_id());
        let key = SessionKey::new(tenant.clone(), &name);
        let copy = self.store.begin_copy(&source, &key).await?;
        let copying = async {
            let copied = copy
                .add_path(leaf_id, settings.limits_of(tenant).max_storage_bytes)
                .await;
            if !copied.map_err(|error| self.refusal(tenant, error))? {
                return Err(Error::SessionNotFound);
            }
            self.apply(&key, |it| commands::fork(it, caller, &source, leaf_id))
                .await
        };
        let forked = copying.await;
        // This leaves a finished fork as it is. If it fails, the sweep does it later.
        let _ = self.store.remove_remains(Some(tenant), copy.row).await;
        Ok(forked?.state.session)
    }
}
