//! Checking the sign-in or the personal token of an open connection again.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Service;
use super::stored_credentials::NotAdmitted;
use super::user_state::State;
use crate::auth::{self, Grant, Lapse, Offer, StoredCredential};
use crate::domain::{Identity, Tenant};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// What a connection keeps of its [`Grant`], to check it again.
pub struct OpenLogIn {
    tenant: Tenant,
    user_id: String,
    identity: Option<Identity>,
    credential: StoredCredential,
}

impl OpenLogIn {
    /// `None` unless the credential is a stored one.
    pub fn take_from(grant: &mut Grant) -> Option<Box<Self>> {
        Some(Box::new(Self {
            credential: grant.stored.take()?,
            tenant: grant.caller.tenant.clone(),
            user_id: grant.caller.user_id().to_owned(),
            identity: grant.identity.clone(),
        }))
    }
}

impl Service {
    /// Completes when the connection must close. Until then it keeps a sign-in refreshed.
    pub async fn lapse(&self, mut log_in: Box<OpenLogIn>) -> Lapse {
        // It starts with the changes of the last minute, since one may have come during the handshake.
        let (mut users, mut checked) = (self.users.state.subscribe(), None);
        loop {
            let left_ms = log_in.credential.check_at_ms - self.membership.now_ms();
            let left = Duration::from_millis(left_ms.max(0).cast_unsigned());
            let is_changed = |it: &State| it.last_credential_change(&log_in.user_id) > checked;
            let _ = timeout(left, async { drop(users.wait_for(is_changed).await) }).await;
            checked = Some(users.borrow().number);
            if let Some(lapse) = Box::pin(self.check_again(&mut log_in)).await {
                return lapse;
            }
        }
    }

    /// It tries until it knows, so that a change is not forgotten while the database is away.
    async fn check_again(&self, log_in: &mut OpenLogIn) -> Option<Lapse> {
        let grant = loop {
            let secret = log_in.credential.secret.clone();
            let checked = match self.membership.reaches_database() {
                true => {
                    self.check_stored(&log_in.tenant, secret, &Offer::default())
                        .await
                }
                false => Err(NotAdmitted::Unchecked),
            };
            match checked {
                Ok(grant) => break grant,
                Err(NotAdmitted::Refused(auth::Error::Unavailable(_))) => {
                    return Some(Lapse::Changed);
                }
                Err(NotAdmitted::Refused(_)) => return Some(Lapse::Ended),
                Err(NotAdmitted::Unchecked) => sleep(RETRY_PAUSE).await,
            }
        };
        let mut both = grant.identity.iter().zip(&log_in.identity);
        match grant.stored {
            Some(renewed) if both.all(|(new, old)| new.has_rights_of(old)) => {
                log_in.credential = renewed;
                None
            }
            _ => Some(Lapse::Changed),
        }
    }
}
