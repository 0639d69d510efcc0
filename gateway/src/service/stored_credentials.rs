//! Logging in with a credential that has a row in the database.

use std::net::IpAddr;

use super::Service;
use crate::auth::{self, Grant, Offer, RandomSecret, SecretKind, Source};
use crate::cluster::Order;
use crate::domain::{Error, Tenant};
use crate::store::StoreError;

pub(super) enum NotAdmitted {
    Refused(auth::Error),
    /// The database gave no answer, which says nothing about the credential.
    Unchecked,
}

impl From<auth::Error> for NotAdmitted {
    fn from(error: auth::Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Error> for NotAdmitted {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(_) | Error::Failed(_) | Error::Exhausted(_) => Self::Unchecked,
            refusal => auth::Error::NoValidUser(refusal.to_string()).into(),
        }
    }
}

impl From<StoreError> for NotAdmitted {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}

impl From<NotAdmitted> for auth::Error {
    fn from(error: NotAdmitted) -> Self {
        match error {
            NotAdmitted::Refused(refusal) => refusal,
            NotAdmitted::Unchecked => Self::Unavailable("the database is unavailable or busy"),
        }
    }
}

impl Service {
    pub(super) async fn log_in_with_stored(
        &self,
        source: &Source,
        secret: RandomSecret,
        offer: &Offer<'_>,
    ) -> Result<Grant, auth::Error> {
        let grant = self
            .check_stored(&self.share_of(source), secret, offer)
            .await;
        grant.map_err(|error| self.count_refusal_of(source, error))
    }

    /// The reads that find the credential count against `share`.
    pub(super) async fn check_stored(
        &self,
        share: &Tenant,
        secret: RandomSecret,
        offer: &Offer<'_>,
    ) -> Result<Grant, NotAdmitted> {
        match secret.kind {
            SecretKind::PersonalToken => self.check_personal_token(share, secret, offer).await,
            _ => self.check_sign_in(share, secret, offer).await,
        }
    }

    /// Whose share a request counts against before its tenant is known. Addresses that keep
    /// failing get a share apart, so that they delay only each other. No tenant has such a name.
    pub(super) fn share_of(&self, source: &Source) -> Tenant {
        let is_locked_out = self.settings.current().credentials.is_locked_out(source);
        Tenant::new(if is_locked_out {
            ":locked-out"
        } else {
            ":logging-in"
        })
    }

    pub(super) fn count_refusal_of(&self, source: &Source, error: NotAdmitted) -> auth::Error {
        let error = auth::Error::from(error);
        if !matches!(error, auth::Error::Unavailable(_))
            && let Some(address) = self.settings.current().credentials.count_failure(source)
        {
            self.tell_of_failure(address);
        }
        error
    }

    pub(super) fn tell_of_failure(&self, address: IpAddr) {
        let seen_by = self.membership.id().to_owned();
        self.bus.tell_all(Order::FailedLogIn { address, seen_by });
    }
}
