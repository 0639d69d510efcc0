//! For whom a server is used: which of the pod's connections that takes, and with which token.

use std::sync::Arc;

use tokio::time::timeout;

use super::Server;
use super::accounts::{Account, AccountState, Unusable};
use super::bearer::Challenge;
use super::link::{Access, Link, LinkKey};
use crate::domain::Tenant;
use crate::store::StoreError;

impl Server {
    /// `Ok(None)` for a server without accounts.
    pub(super) async fn account(
        &self,
        tenant: &Tenant,
        user: Option<&str>,
    ) -> Result<Result<Option<Account>, AccountState>, StoreError> {
        Ok(match (&self.accounts, user) {
            (None, _) => Ok(None),
            (Some(_), None) => Err(AccountState::Disconnected),
            (Some(accounts), Some(user)) => {
                accounts.find(&accounts.key(tenant, user)).await?.map(Some)
            }
        })
    }

    pub(super) async fn access<'a>(
        &self,
        tenant: &'a Tenant,
        user: Option<&str>,
    ) -> Result<Access<'a>, Unusable> {
        let account = self.account(tenant, user).await?;
        let (key, mut links) = (self.link_key(tenant, user), self.links.lock());
        let kept = links.remove(&key);
        let account = account.map_err(Unusable::Account)?;
        let account_id = account.as_ref().map(|it| it.row.id.clone());
        let kept = kept.filter(|it| it.account_id == account_id);
        let link = kept.unwrap_or_else(|| {
            Arc::new(Link {
                account_id,
                ..Link::default()
            })
        });
        links.insert(key, link.clone());
        Ok(Access {
            tenant,
            account,
            link,
        })
    }

    pub(super) fn link_key(&self, tenant: &Tenant, user: Option<&str>) -> LinkKey {
        (
            tenant.clone(),
            self.accounts.as_ref().and(user).map(str::to_owned),
        )
    }

    /// Gives the connection a token that is good to use.
    pub(super) async fn authorize(
        &self,
        access: &mut Access<'_>,
        is_rejected: bool,
    ) -> Result<(), Unusable> {
        if let (Some(accounts), Some(account)) = (&self.accounts, &mut access.account) {
            access.link.bearer.update(account);
            let fresh = timeout(
                self.connection_limit(),
                accounts.fresh(account, is_rejected),
            )
            .await;
            *account = fresh.unwrap_or(Err(Unusable::Unavailable))?;
            access.link.bearer.update(account);
        }
        Ok(())
    }

    /// `Ok` if the request is worth sending again, which is so at most once.
    pub(super) async fn meet(
        &self,
        challenge: Challenge,
        access: &mut Access<'_>,
        is_renewed: &mut bool,
    ) -> Result<(), Unusable> {
        match (challenge, &self.accounts, &access.account) {
            (Challenge::Scopes(scopes), Some(accounts), Some(account)) => Err(accounts
                .want_scopes(account, &access.link.bearer.redact(scopes))
                .await),
            _ if std::mem::replace(is_renewed, true) => {
                tracing::warn!(
                    server = self.name,
                    "an MCP server refuses a token that its provider has just issued"
                );
                Err(Unusable::Unavailable)
            }
            _ => self.authorize(access, true).await,
        }
    }
}
