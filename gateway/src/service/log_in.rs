//! Checking a credential, with failures counted on every pod.

use super::Service;
use crate::auth::{self, Grant, Offer, Source};
use crate::cluster::Order;

impl Service {
    pub async fn log_in(&self, source: &Source, offer: &Offer<'_>) -> Result<Grant, auth::Error> {
        let tell_all_pods = |address| {
            let seen_by = self.membership.id().to_owned();
            self.bus.tell_all(Order::FailedLogIn { address, seen_by });
        };
        let credentials = &self.settings.current().credentials;
        credentials.authenticate(source, offer, tell_all_pods).await
    }
}
