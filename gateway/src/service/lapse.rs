//! Finding out that the log-in of an open connection no longer holds, on whichever pod that was decided.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Service;
use super::stored_credentials::NotAdmitted;
use crate::auth::{self, Grant, Offer, StoredCredential};
use crate::domain::{Identity, Tenant};
use crate::metrics::InternalError;

const POLL_EVERY: Duration = Duration::from_secs(2);
/// A change has its time from before its commit, and a connection its log-in from before it watches.
const OVERLAP_MS: i64 = 30_000;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub enum Lapse {
    /// The credential no longer works.
    Ended,
    /// It may work, but the client has to log in with it again.
    Changed,
}

/// What a connection keeps of its [`Grant`], to check it again.
pub struct OpenLogIn {
    tenant: Tenant,
    user_id: String,
    stored: Option<(StoredCredential, Option<Identity>)>,
}

impl OpenLogIn {
    /// `None` for the shared secret, which only a restart ends.
    pub fn take_from(grant: &mut Grant) -> Option<Box<Self>> {
        (grant.identity.is_some() || grant.stored.is_some()).then(|| {
            Box::new(Self {
                tenant: grant.caller.tenant.clone(),
                user_id: grant.caller.user_id().to_owned(),
                stored: grant.stored.take().map(|it| (it, grant.identity.clone())),
            })
        })
    }
}

impl Service {
    /// Completes when the connection must close. Until then it keeps a sign-in refreshed.
    pub async fn lapse(&self, mut log_in: Box<OpenLogIn>) -> Lapse {
        let (mut changes, mut checked) = (self.log_in_changes.subscribe(), None);
        loop {
            let latest = changes.borrow_and_update().get(&log_in.user_id).copied();
            let is_changed = latest.is_some() && latest != checked;
            let check_at_ms = log_in
                .stored
                .as_ref()
                .map_or(i64::MAX, |it| it.0.check_at_ms);
            let left_ms = check_at_ms - self.membership.now_ms();
            if !is_changed && left_ms > 0 {
                let _ = timeout(
                    Duration::from_millis(left_ms.cast_unsigned()),
                    changes.changed(),
                )
                .await;
                continue;
            }
            // A change must not be forgotten while the database is away, so this tries until it knows.
            loop {
                match Box::pin(self.still_holds(&mut log_in, is_changed)).await {
                    Ok(true) => break,
                    Ok(false) | Err(NotAdmitted::Refused(auth::Error::Unavailable(_))) => {
                        return Lapse::Changed;
                    }
                    Err(NotAdmitted::Refused(_)) => return Lapse::Ended,
                    Err(NotAdmitted::Unchecked) => sleep(RETRY_PAUSE).await,
                }
            }
            checked = latest;
        }
    }

    async fn still_holds(
        &self,
        log_in: &mut OpenLogIn,
        is_changed: bool,
    ) -> Result<bool, NotAdmitted> {
        if !self.membership.reaches_database() {
            return Err(NotAdmitted::Unchecked);
        }
        let (tenant, offer) = (&log_in.tenant, &Offer::default());
        if let Some((credential, identity)) = &mut log_in.stored {
            let grant = self
                .check_stored(tenant, credential.secret.clone(), offer)
                .await?;
            let mut both = grant.identity.iter().zip(identity.as_ref());
            match grant.stored {
                Some(renewed) if both.all(|(new, old)| new.has_rights_of(old)) => {
                    *credential = renewed
                }
                _ => return Ok(false),
            }
        }
        Ok(!is_changed
            || self
                .grant_for(tenant, &log_in.user_id, offer)
                .await?
                .caller
                .tenant
                == *tenant)
    }

    /// A pod on which no user is connected asks nothing.
    pub async fn keep_polling_log_in_changes(self: Arc<Self>) {
        let mut known_until = self.membership.now_ms();
        loop {
            sleep(POLL_EVERY).await;
            let now = self.membership.now_ms();
            if self.log_in_changes.receiver_count() > 0 {
                match self.store.log_in_changes(known_until - OVERLAP_MS).await {
                    Ok(changes) if changes == *self.log_in_changes.borrow() => {}
                    Ok(changes) => _ = self.log_in_changes.send_replace(changes),
                    Err(error) => {
                        InternalError::Poll
                            .report(format_args!("cannot look for ended log-ins: {error}"));
                        continue;
                    }
                }
            }
            known_until = now;
        }
    }
}
