//! Erasing a tenant. The request only records it. The first pod does the work, and the next one goes on if that dies.

use std::time::Duration;

use serde_json::Value;

use super::Service;
use crate::domain::{Caller, Error, Result, Tenant, commands};
use crate::metrics::METRICS;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// By then every pod has closed the tenant's connections and stopped its runs, so nothing more is stored.
const QUIET_AFTER_MS: i64 = 3000;

impl Service {
    /// Erases the tenant that the caller has entered. Returns whether that is finished, or `None` if it has nothing.
    pub async fn erase_tenant(&self, caller: &Caller) -> Result<Option<bool>> {
        caller.require_gateway_admin()?;
        if caller.crossed_from.is_none() {
            return Err(Error::Invalid(
                "you cannot erase your own tenant".to_owned(),
            ));
        }
        if !self.store.has_anything(&caller.tenant).await? {
            return Ok(None);
        }
        let number = self
            .store
            .begin_erasure(&caller.audit_record("tenants.erase", None, Value::Null))
            .await?;
        let mut state = self.users.state.subscribe();
        let done = state
            .wait_for(|it| it.number >= number && !it.blocks.erasing.contains_key(&caller.tenant));
        Ok(Some(
            tokio::time::timeout(ANSWER_WITHIN, done).await.is_ok(),
        ))
    }

    pub async fn keep_erasing(&self) {
        let mut state = self.users.state.subscribe();
        loop {
            let _ = tokio::time::timeout(LOOK_EVERY, state.changed()).await;
            let erasing = state.borrow().blocks.erasing.clone();
            METRICS.erasures.set(erasing.len() as i64);
            for (tenant, started_at) in erasing {
                if self.membership.is_first()
                    && self.membership.reaches_database()
                    && let Err(error) = self.erase(&tenant, started_at).await
                {
                    tracing::warn!("an erasure is not finished, and will be tried again: {error}");
                }
            }
        }
    }

    async fn erase(&self, tenant: &Tenant, started_at: i64) -> Result<()> {
        let is_quiet = self.membership.now_ms() - started_at >= QUIET_AFTER_MS;
        let gateway = Caller::gateway_ending(tenant.clone(), None);
        let mut sessions = self.store.sessions_to_erase(tenant).await?;
        while !sessions.is_empty() {
            for (key, row) in sessions {
                let deleted = self
                    .apply(&key, |it| commands::delete(it, &gateway, false, None))
                    .await?;
                self.bus
                    .release_runs(deleted.output.unwrap_or_default())
                    .await;
                self.store.remove_remains(Some(tenant), row).await?;
            }
            sessions = self.store.sessions_to_erase(tenant).await?;
        }
        if !is_quiet {
            return Ok(());
        }
        // The entries of a session that a dead pod had just deleted, and the drafts of replies, name no tenant.
        for row in self.store.due_removals().await? {
            self.store.remove_remains(None, row).await?;
        }
        self.store
            .prune(&self.settings.current().config.gateway.retention)
            .await?;
        self.store.erase_rows(tenant).await?;
        self.store.erase_deleted().await?;
        self.store.end_erasure(tenant).await?;
        self.read_user_changes().await
    }
}
