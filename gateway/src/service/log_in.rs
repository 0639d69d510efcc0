//! Checking a credential, and acting for a user who is not connected.

use claw_config::SHARED_SECRET_NAME;

use super::Service;
use crate::auth::{self, Grant, Offer, Source};
use crate::cluster::Order;
use crate::domain::{Caller, Error, Result, Scope, Tenant};

impl Service {
    /// Failures are counted on every pod.
    pub async fn log_in(&self, source: &Source, offer: &Offer<'_>) -> Result<Grant, auth::Error> {
        let tell_all_pods = |address| {
            let seen_by = self.membership.id().to_owned();
            self.bus.tell_all(Order::FailedLogIn { address, seen_by });
        };
        let credentials = &self.settings.current().credentials;
        let grant = credentials
            .authenticate(source, offer, tell_all_pods)
            .await?;
        self.note_user(&grant).await;
        Ok(grant)
    }

    /// What a user may do now: their identity at their last log-in, under today's settings.
    /// `user_id` is from [`Caller::user_id`], and `tenant` is the one that they had then.
    pub async fn grant_for(
        &self,
        tenant: &Tenant,
        user_id: &str,
        offer: &Offer<'_>,
    ) -> Result<Grant> {
        let identity = match user_id {
            SHARED_SECRET_NAME => None,
            _ => {
                let user = self.store.user(tenant, user_id).await?;
                let user = user.filter(|it| !it.is_disabled).ok_or(Error::NoSuchUser)?;
                Some(user.identity)
            }
        };
        let grant = self
            .settings
            .current()
            .credentials
            .grant_for(identity, offer);
        grant.ok_or(Error::NoSuchUser)
    }

    /// As [`Self::grant_for`], with the widest scope that the user may have.
    pub async fn caller_for(&self, tenant: &Tenant, user_id: &str) -> Result<Caller> {
        let offer = Offer {
            scopes: vec![Scope::Admin],
            ..Offer::default()
        };
        Ok(self.grant_for(tenant, user_id, &offer).await?.caller)
    }

    /// A log-in does not fail with the database, so that its user can still stop a run.
    async fn note_user(&self, grant: &Grant) {
        let Some(identity) = grant
            .identity
            .as_ref()
            .filter(|_| self.membership.reaches_database())
        else {
            return;
        };
        let (tenant, now) = (&grant.caller.tenant, self.membership.now_ms());
        if let Err(error) = self.store.note_user(identity, tenant, now).await {
            tracing::warn!("cannot record a log-in: {error}");
        }
    }
}
