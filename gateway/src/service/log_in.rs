//! Checking a credential, and acting for a user who is not connected.

use std::time::Duration;

use claw_config::SHARED_SECRET_NAME;

use super::Service;
use crate::auth::{self, Grant, Offer, Source};
use crate::cluster::Order;
use crate::domain::{Caller, Error, Identity, Result, Tenant, UserChange};
use crate::metrics::METRICS;

const RECORDING_LIMIT: Duration = Duration::from_secs(3);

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
        self.admit_user(&grant).await?;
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
        let grant = grant.ok_or(Error::NoSuchUser)?;
        self.require_not_blocked(&grant.caller).map(|()| grant)
    }

    /// As [`Self::grant_for`], with the widest scope that the user may have.
    pub async fn caller_for(&self, tenant: &Tenant, user_id: &str) -> Result<Caller> {
        let offer = Offer::for_widest_scope();
        Ok(self.grant_for(tenant, user_id, &offer).await?.caller)
    }

    /// Refuses a user who has a valid credential and may not come in, and records the log-in.
    async fn admit_user(&self, grant: &Grant) -> Result<(), auth::Error> {
        let (caller, identity) = (&grant.caller, grant.identity.as_ref());
        {
            let blocks = &self.users.state.borrow().blocks;
            if identity.is_some_and(|it| {
                it.folded_names()
                    .any(|name| blocks.disabled.contains(&name))
            }) {
                return Err(auth::Error::UserRefused(
                    "your account has been disabled: ask your administrator",
                ));
            }
            if blocks.erasing.contains_key(&caller.tenant) {
                return Err(auth::Error::Unavailable(
                    "this tenant's data is being erased: try again shortly",
                ));
            }
        }
        let Some(identity) = identity else {
            return Ok(());
        };
        // A user who has lost every group is recorded too, which stops what acts for them.
        // A log-in does not fail with the database, so that its user can still stop a run.
        if self.membership.reaches_database() && !self.users.is_recorded(identity, &caller.tenant) {
            match tokio::time::timeout(RECORDING_LIMIT, self.record_user(identity, caller)).await {
                Ok(Ok(true)) => self.users.note_recorded(identity, &caller.tenant),
                Ok(Ok(false)) => {
                    let why = "your groups have changed since this token was issued: sign in again";
                    return Err(auth::Error::NoValidUser(why.to_owned()));
                }
                Ok(Err(_)) | Err(_) => tracing::warn!("a log-in could not be recorded"),
            }
        }
        match self.settings.current().credentials.leaves_out(identity) {
            true => Err(auth::Error::UserRefused(
                "you are in no group that may use this gateway: ask your administrator",
            )),
            false => Ok(()),
        }
    }

    /// Returns false for a token that has a group which a newer one lacks.
    async fn record_user(&self, identity: &Identity, caller: &Caller) -> Result<bool> {
        let before = self.store.user(&caller.tenant, &caller.owner).await?;
        let mut change = None;
        if let Some(before) = &before {
            let credentials = &self.settings.current().credentials;
            let grant = credentials.grant_for(Some(before.identity.clone()), &Offer::default());
            let had = grant.map(|it| it.caller.groups).unwrap_or_default();
            if identity.stated_at.is_some() && identity.stated_at < before.identity.stated_at {
                return Ok(caller.groups.iter().all(|it| had.contains(it)));
            }
            change = (had != caller.groups).then(|| UserChange::Groups {
                user: caller.owner.clone(),
                groups: caller.groups.clone(),
            });
        }
        if self
            .store
            .note_user(identity, caller, before.as_ref(), change)
            .await?
            .is_some()
        {
            METRICS.tenant_changes.inc();
            tracing::warn!(
                "a user has sessions in a tenant that is no longer theirs: users.list with moved: true names it, and tenants.move moves them"
            );
        }
        Ok(true)
    }
}
