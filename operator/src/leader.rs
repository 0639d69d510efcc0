//! Leader election, by a Lease in the operator's own namespace.

use std::time::Duration;

use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio_util::sync::CancellationToken;

const LEASE_SECONDS: u64 = 15;
/// The leader renews the lease this long before it expires.
const RENEWAL_MARGIN_SECONDS: u64 = 10;
const RETRY: Duration = Duration::from_secs(2);
const RELEASE_DEADLINE: Duration = Duration::from_secs(5);

pub struct Election<'a> {
    pub client: &'a Client,
    pub lease: &'a str,
    /// Cancelled once the lease has been read, which shows that this process could lead.
    pub lease_was_read: &'a CancellationToken,
    pub stop: &'a CancellationToken,
}

impl Election<'_> {
    /// Runs `lead` whenever this process holds the lease, until `stop`.
    pub async fn run(&self, lead: impl AsyncFn()) {
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        let identity = format!("{host}_{}", uuid::Uuid::new_v4());
        while !self.stop.is_cancelled() {
            if let Err(error) = self.join_election(&identity, &lead).await {
                tracing::warn!(%error, "cannot read or renew the lease");
                self.stop
                    .run_until_cancelled(tokio::time::sleep(RETRY))
                    .await;
            }
        }
    }

    /// Stops leading at any error, because the lease could then expire unnoticed.
    async fn join_election(
        &self,
        identity: &str,
        lead: &impl AsyncFn(),
    ) -> Result<(), LeaseManagerError> {
        let builder = LeaseManagerBuilder::new(self.client.clone(), self.lease)
            .with_namespace(self.client.default_namespace())
            .with_identity(identity)
            .with_field_manager(identity)
            .with_duration(LEASE_SECONDS)
            .with_grace(RENEWAL_MARGIN_SECONDS);
        let Some(lease) = self.stop.run_until_cancelled(builder.build()).await else {
            return Ok(());
        };
        let lease = lease?;
        self.lease_was_read.cancel();
        if let Some(result) = self
            .stop
            .run_until_cancelled(lead_once_elected(&lease, lead))
            .await
        {
            return result;
        }
        let released = tokio::time::timeout(RELEASE_DEADLINE, lease.release()).await;
        released.unwrap_or(Ok(()))
    }
}

async fn lead_once_elected(
    lease: &LeaseManager,
    lead: &impl AsyncFn(),
) -> Result<(), LeaseManagerError> {
    while !lease.changed().await? {}
    tracing::info!("leading");
    tokio::select! {
        () = lead() => {}
        changed = lease.changed() => drop(changed?),
    }
    tracing::info!("no longer leading");
    Ok(())
}
