//! Deleting the sessions that have been idle for longer than they are kept.

use serde_json::json;

use super::{Caller, Owns, Runner};
use crate::store::{Result, SessionKey};

const EXPIRED_PER_SWEEP: i64 = 100;

impl Runner {
    /// Deletes one batch. A session that cannot be deleted is passed over, and then reported.
    pub(super) async fn expire_idle_sessions(&self) -> Result<()> {
        let Some(retention) = self.retention.filter(|_| self.membership.is_first()) else {
            return Ok(());
        };
        let before = self.membership.now_ms() - retention.as_millis() as i64;
        let (mut deleted, mut kept, mut result) = (0, 0, Ok(()));
        while deleted == 0 {
            let keys = self
                .store
                .idle_sessions(before, EXPIRED_PER_SWEEP, kept)
                .await?;
            if keys.is_empty() {
                return result;
            }
            for key in &keys {
                match self.expire(key, before).await {
                    Ok(true) => deleted += 1,
                    Ok(false) => kept += 1,
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => (kept, result) = (kept + 1, Err(error)),
                }
            }
        }
        self.store.erase_deleted().await.and(result)
    }

    async fn expire(&self, key: &SessionKey, before: i64) -> Result<bool> {
        let locked = self.store.lock(key).await?;
        let Some(mut locked) =
            locked.filter(|locked| locked.session.updated_at < before && locked.runs().is_empty())
        else {
            return Ok(false);
        };
        locked.delete().await?;
        let gateway = Caller {
            tenant: key.tenant.clone(),
            home: None,
            name: "gateway".to_owned(),
            owner: String::new(),
            owns: Owns::None,
            scope: None,
        };
        gateway
            .audit(&mut locked, "delete", json!({"cause": "retention"}))
            .await?;
        self.commit(locked).await?;
        Ok(true)
    }
}
