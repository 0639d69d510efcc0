//! Creating, editing, resetting and deleting sessions.

use super::Service;
use crate::domain::commands::{self, Patch};
use crate::domain::{Caller, Error, Permission, Result, Session, SessionKey};

impl Service {
    /// Creates the session if it is missing. Followers are told `reason`.
    pub async fn patch(
        &self,
        caller: &Caller,
        key: &SessionKey,
        mut patch: Patch,
        reason: &str,
    ) -> Result<Session> {
        caller.require_for(Permission::Write, key)?;
        let settings = self.settings.current();
        settings.require_agent_of(caller, key)?;
        if let Some(Some(name)) = &mut patch.model {
            let unknown = || format!("unknown model {name:?}: models.list has the choices");
            let model = settings.agents.models.find(name.trim());
            *name = model.ok_or_else(|| Error::Invalid(unknown()))?.reference();
            if !settings.agents.allowed(&caller.groups).model(name) {
                return Err(Error::NotAllowed(format!(
                    "your groups may not use the model {name}"
                )));
            }
        }
        if patch.verbose_level.is_some() || patch.send_policy.is_some() {
            caller.require(Permission::Admin)?;
        }
        let patching = self.apply(key, |it| commands::patch(it, caller, &patch, reason));
        Ok(patching.await?.state.session)
    }

    pub async fn reset(
        &self,
        caller: &Caller,
        key: &SessionKey,
        expected_session_id: Option<&str>,
    ) -> Result<Session> {
        caller.require_for(Permission::Manage, key)?;
        self.settings.current().require_agent_of(caller, key)?;
        let resetting = self.apply(key, |it| commands::reset(it, caller, expected_session_id));
        let reset = resetting.await?;
        self.bus.release_runs(reset.output).await;
        Ok(reset.state.session)
    }

    /// Returns whether there was such a session.
    pub async fn delete(
        &self,
        caller: &Caller,
        key: &SessionKey,
        archived_only: bool,
        expected_session_id: Option<&str>,
    ) -> Result<bool> {
        caller.require_for(Permission::to_delete(archived_only), key)?;
        let settings = self.settings.current();
        if *key == settings.session_key_for(caller, "main", None)? {
            let problem = "the main session cannot be deleted: reset it instead";
            return Err(Error::Invalid(problem.to_owned()));
        }
        let deleting = self.apply(key, |it| {
            commands::delete(it, caller, archived_only, expected_session_id)
        });
        let deleted = deleting.await?;
        let Some(ended) = deleted.output else {
            return Ok(false);
        };
        self.bus.release_runs(ended).await;
        let removing = async {
            self.store
                .remove_remains(Some(&key.tenant), deleted.state.session.row)
                .await?;
            self.store.remove_unused_blobs(Some(&key.tenant)).await?;
            self.store.erase_deleted().await
        };
        if let Err(error) = removing.await {
            tracing::warn!("a deleted session's text is left for the sweep to remove: {error}");
        }
        Ok(true)
    }
}
