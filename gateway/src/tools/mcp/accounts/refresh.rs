//! Refreshing an account's tokens once, however many pods want them. A provider may end the whole
//! grant if it sees a refresh token twice.

use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use serde_json::json;
use tokio::time::sleep;

use super::handle::{Account, AccountState, Accounts, Unusable, count};
use crate::domain::Caller;
use crate::store::StoreError;

/// If a pod dies, another takes its place after this long.
const LEASE_MS: i64 = 8000;
const EXTEND_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(200);
/// The new tokens exist nowhere else, so storing them is worth waiting out an outage of the database.
const SAVES: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(500))
    .with_max_times(600);

impl Accounts {
    /// The account with tokens that are good to use. `is_rejected` says that the server has refused these.
    pub async fn fresh(
        self: &Arc<Self>,
        account: &Account,
        is_rejected: bool,
    ) -> Result<Account, Unusable> {
        let tokens = &account.tokens;
        let is_useless = || is_rejected || tokens.has_ended();
        let should_refresh = tokens.is_due() && tokens.can_refresh();
        if !is_useless() && !should_refresh {
            return Ok(account.clone());
        }
        if !tokens.can_refresh() {
            self.expire(account).await?;
            return Err(Unusable::Account(AccountState::Expired));
        }
        loop {
            // It has a task of its own, so that an abort cannot lose the provider's answer.
            let refreshing = tokio::spawn(self.clone().refresh_if_unclaimed(account.clone()));
            if let Err(why) = refreshing.await.unwrap_or(Err(Unusable::Unavailable)) {
                return if is_useless() {
                    Err(why)
                } else {
                    Ok(account.clone())
                };
            }
            let stored = self
                .find(&account.row.key)
                .await?
                .map_err(Unusable::Account)?;
            if stored.row.id != account.row.id {
                return Err(Unusable::Unavailable);
            }
            if stored.row.generation != account.row.generation {
                return Ok(stored);
            }
            sleep(POLL_EVERY).await;
        }
    }

    async fn refresh_if_unclaimed(self: Arc<Self>, account: Account) -> Result<(), Unusable> {
        if !self.store.claim_refresh(&account.row, LEASE_MS).await? {
            return Ok(());
        }
        let extending = async {
            loop {
                sleep(EXTEND_EVERY).await;
                // The next round tries again.
                let _ = self.store.extend_refresh(&account.row, LEASE_MS).await;
            }
        };
        let outcome = tokio::select! {
            outcome = self.refresh(&account) => outcome,
            never = extending => never,
        };
        if outcome.is_err() {
            self.store.extend_refresh(&account.row, 0).await?;
        }
        outcome
    }

    async fn refresh(&self, account: &Account) -> Result<(), Unusable> {
        let answer = self.provider.refresh(&account.tokens).await;
        let sealed =
            answer.and_then(|new| new.map(|it| self.seal(&account.row.key, &it)).transpose());
        match sealed {
            Ok(Some(sealed)) => {
                let save = || {
                    self.store
                        .replace_tokens(&account.row, Some(sealed.clone()), None)
                };
                save.retry(SAVES).await?;
                count("refreshed");
                Ok(())
            }
            Ok(None) => Ok(self.expire(account).await?),
            Err(error) => {
                self.report(&error, account.tokens.secrets());
                Err(Unusable::Unavailable)
            }
        }
    }

    async fn expire(&self, account: &Account) -> Result<(), StoreError> {
        let key = &account.row.key;
        let details = json!({"server": key.server, "user": key.user_id});
        let record =
            Caller::gateway(key.tenant.clone()).audit_record("account-expired", None, details);
        if self
            .store
            .replace_tokens(&account.row, None, Some(&record))
            .await?
        {
            count("expired");
        }
        Ok(())
    }
}
