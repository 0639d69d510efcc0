//! Signing in at the OpenID Connect provider, staying signed in, and signing out.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::Service;
use super::refresh::{Refresh, SIGN_INS, is_in_progress, seal, unseal};
use super::stored_credentials::NotAdmitted;
use crate::auth::{self, Grant, Offer, RandomSecret, SecretKind, Source, StoredCredential};
use crate::domain::{DAY_MS, Error, Tenant};
use crate::store::SignIn;

const LIFETIME_MS: i64 = 30 * DAY_MS;
/// Without a refresh token the provider cannot be asked again, so the sign-in lasts a working day.
const UNREFRESHED_LIFETIME_MS: i64 = DAY_MS / 2;
/// How long after its refresh was due a sign-in still works, while the provider gives no answer.
const GRACE_MS: i64 = 60 * 60 * 1000;
const OVERDUE_CHECK_MS: i64 = 2000;
/// A slower refresh goes on without its caller.
const REFRESH_WAIT: Duration = Duration::from_secs(5);
const REFRESH_POLL: Duration = Duration::from_millis(250);
const ROOM_WAIT: Duration = Duration::from_secs(10);

pub struct SignedIn {
    pub secret: RandomSecret,
    pub name: String,
    pub lifetime_ms: i64,
}

impl Service {
    /// Redeems the provider's code. Nothing is stored before the provider has vouched for a user.
    pub async fn sign_in(
        &self,
        source: &Source,
        code: &str,
        verifier: &RandomSecret,
    ) -> Result<SignedIn, auth::Error> {
        let outcome = self.redeem(&self.share_of(source), code, verifier).await;
        SIGN_INS
            .with_label_values(&[if outcome.is_ok() {
                "signed_in"
            } else {
                "failed"
            }])
            .inc();
        outcome.map_err(|error| self.count_refusal_of(source, error))
    }

    async fn redeem(
        &self,
        share: &Tenant,
        code: &str,
        verifier: &RandomSecret,
    ) -> Result<SignedIn, NotAdmitted> {
        let settings = self.settings.current();
        let client = settings
            .credentials
            .oidc_client
            .as_ref()
            .ok_or(auth::Error::SignedOut)?;
        let room = self
            .sign_ins
            .reserve_by(share, 1, Instant::now() + ROOM_WAIT)
            .await;
        let _room =
            room.map_err(|_| auth::Error::Unavailable("too many sign-ins are in progress"))?;
        let issued = client.redeem(code, verifier).await?;
        let identity = client.identity(&issued)?;
        let caller = settings
            .credentials
            .grant_signed_in(identity, &Offer::default())?
            .caller;

        let (secret, now) = (
            RandomSecret::generate(SecretKind::SignIn),
            self.membership.now_ms(),
        );
        let (fresh_for_ms, lifetime_ms) = match issued.can_be_refreshed() {
            true => (issued.fresh_for_ms, LIFETIME_MS),
            false => (UNREFRESHED_LIFETIME_MS, UNREFRESHED_LIFETIME_MS),
        };
        let sign_in = SignIn {
            id: secret.hash(),
            tenant: caller.tenant.clone(),
            user_id: caller.user_id().to_owned(),
            sealed: seal(&secret, &issued),
            due_at: now + fresh_for_ms,
            held_until: 0,
            expires_at: now + lifetime_ms,
        };
        let record = caller.audit_record("sign-in", None, Value::Null);
        self.store.add_sign_in(&sign_in, &record).await?;
        Ok(SignedIn {
            secret,
            name: caller.name,
            lifetime_ms,
        })
    }

    /// Whoever has the secret may end the sign-in. One that has ended already is no error.
    pub async fn sign_out(&self, source: &Source, secret: &RandomSecret) -> Result<(), Error> {
        match self
            .store
            .sign_in(&self.share_of(source), &secret.hash())
            .await?
        {
            Some(sign_in) => {
                self.store.end_sign_in(&sign_in).await?;
                SIGN_INS.with_label_values(&["signed_out"]).inc();
            }
            None => _ = self.count_refusal_of(source, auth::Error::SignedOut.into()),
        }
        Ok(())
    }

    /// If a refresh is due, this makes it, or waits for the pod or the request that does.
    pub(super) async fn check_sign_in(
        &self,
        share: &Tenant,
        secret: RandomSecret,
        offer: &Offer<'_>,
    ) -> Result<Grant, NotAdmitted> {
        let settings = self.settings.current();
        let client = settings
            .credentials
            .oidc_client
            .as_ref()
            .ok_or(auth::Error::SignedOut)?;
        let mut sign_in = self.live_sign_in(share, &secret).await?;
        let deadline = Instant::now() + REFRESH_WAIT;
        if sign_in.due_at.max(sign_in.held_until) <= self.membership.now_ms() {
            let refresh = Refresh {
                store: self.store.clone(),
                membership: self.membership.clone(),
                settings: settings.clone(),
                secret: secret.clone(),
            };
            // It has a task of its own, because a new refresh token must be stored even if the client leaves.
            let _ = timeout_at(deadline, tokio::spawn(refresh.run(sign_in.clone()))).await;
            sign_in = self.live_sign_in(&sign_in.tenant, &secret).await?;
        }
        while is_in_progress(&sign_in, self.membership.now_ms()) && Instant::now() < deadline {
            sleep(REFRESH_POLL).await;
            sign_in = self.live_sign_in(&sign_in.tenant, &secret).await?;
        }
        let now = self.membership.now_ms();
        if now > sign_in.due_at + GRACE_MS {
            return Err(auth::Error::Unavailable(
                "the identity provider has not confirmed the sign-in yet",
            )
            .into());
        }
        let identity = client.identity(&unseal(&secret, &sign_in)?)?;
        let mut grant = settings.credentials.grant_signed_in(identity, offer)?;
        // The name changes with `userClaim`, and with the claim's value.
        if grant.caller.user_id() != sign_in.user_id {
            return Err(auth::Error::SignedOut.into());
        }
        let check_at_ms = if sign_in.due_at > now {
            sign_in.due_at
        } else {
            now + OVERDUE_CHECK_MS
        };
        grant.expires_at_ms = Some(sign_in.expires_at);
        grant.stored = Some(StoredCredential {
            secret,
            check_at_ms,
        });
        Ok(grant)
    }

    async fn live_sign_in(
        &self,
        share: &Tenant,
        secret: &RandomSecret,
    ) -> Result<SignIn, NotAdmitted> {
        let sign_in = self.store.sign_in(share, &secret.hash()).await?;
        let live = sign_in.filter(|it| it.expires_at > self.membership.now_ms());
        Ok(live.ok_or(auth::Error::SignedOut)?)
    }
}
