//! Carries changes to users over to this pod's connections and caches.

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};

use super::Service;
use crate::auth::Lapse;
use crate::domain::{Caller, Error, Result, UserChange};

const RETRY_AFTER: Duration = Duration::from_millis(500);

impl Service {
    /// Completes when the caller is disabled or has lost a group, their tenant is erased, or new
    /// settings take their credential or some of its rights away.
    pub fn revoked(&self, caller: &Caller) -> impl Future<Output = Lapse> + Send + Unpin + use<> {
        let (mut state, mut settings) = (self.users.state.subscribe(), self.settings.0.clone());
        let admitted = state.borrow().admitted(caller);
        let (log_in, crosses) = (caller.log_in.clone(), caller.may_cross_tenants);
        let scope = caller.scope.max(caller.approvals_scope);
        // Boxing keeps this out of every idle connection's task.
        Box::pin(async move {
            loop {
                let by_settings = log_in.as_ref().and_then(|it| {
                    (settings.borrow_and_update().credentials).lapse_of(it, scope, crosses)
                });
                let by_users = state.borrow_and_update().revokes(&admitted);
                if let Some(lapse) = by_users.then_some(Lapse::Ended).or(by_settings) {
                    return lapse;
                }
                tokio::select! {
                    Ok(()) = state.changed() => {}
                    Ok(()) = settings.changed() => {}
                    else => std::future::pending().await,
                }
            }
        })
    }

    /// The stream, which ends with an error once the caller is [revoked](Self::revoked).
    pub fn until_revoked<T, S: Stream<Item = Result<T>>>(
        &self,
        caller: &Caller,
        items: S,
    ) -> impl Stream<Item = Result<T>> + use<T, S> {
        let items = Box::pin(items).take_until(self.revoked(caller));
        stream::unfold(items, async |mut items| {
            let item = items.next().await;
            let item = item.or_else(|| items.take_result().map(|_| Err(Error::NoSuchUser)));
            item.map(|item| (item, items))
        })
        .fuse()
    }

    /// For a request that was read before its connection was closed.
    pub(super) fn require_not_blocked(&self, caller: &Caller) -> Result<()> {
        let blocks = &self.users.state.borrow().blocks;
        let is_blocked = blocks.disabled.contains(&caller.name.to_lowercase())
            || blocks.erasing.contains_key(&caller.tenant);
        if is_blocked {
            Err(Error::NoSuchUser)
        } else {
            Ok(())
        }
    }

    pub async fn read_user_changes(&self) -> Result<()> {
        let after = self.users.state.borrow().number;
        let (number, changes, blocks) = self.store.user_changes(after).await?;
        for (_, change) in &changes {
            if matches!(change, UserChange::Blocks | UserChange::Erased { .. }) {
                self.settings.current().agents.tools.forget_accounts();
            }
            if let UserChange::Erased { tenant } = change {
                self.store.forget_contexts();
                self.idle_sessions.clear();
                self.workspaces.forget_cached();
                self.settings.current().agents.tools.sandbox.forget(tenant);
            }
        }
        self.users.update(after, number, changes, blocks);
        Ok(())
    }

    pub async fn follow_user_changes(&self) {
        let mut latest = self.store.watch_user_changes();
        latest.mark_changed();
        while latest.changed().await.is_ok() {
            while self.read_user_changes().await.is_err() {
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }
}
