//! What the use cases share.

use std::sync::Arc;

use super::admission::Admission;
use super::rendering::Rendering;
use super::user_state::Users;
use crate::blobs::Blobs;
use crate::cluster::{Bus, Membership};
use crate::domain::{Caller, Decided, Decision, Error, Limit, Result, Tenant};
use crate::events::{Followers, IdleSessions};
use crate::settings::SettingsWatch;
use crate::shares::{Budget, Counted, Quota, count_refusal};
use crate::store::{Store, StoreError};
use crate::workspace::Workspaces;
use crate::writer::{Applied, Target, Writer};

pub struct Service {
    pub(super) store: Arc<Store>,
    pub(super) bus: Arc<Bus>,
    pub membership: Arc<Membership>,
    pub rendering: Rendering,
    pub settings: SettingsWatch,
    pub(super) followers: Arc<Followers>,
    pub(super) idle_sessions: Arc<IdleSessions>,
    pub(super) blobs: Arc<Blobs>,
    pub(super) workspaces: Arc<Workspaces>,
    /// A tenant's forks go one at a time, so that the first does not finish together with the last.
    pub(super) forks: Budget,
    pub(super) admission: Admission,
    pub(super) users: Users,
    pub(super) data_downloads: Quota,
    writer: Arc<Writer>,
}

impl Service {
    pub fn new(writer: Arc<Writer>, workspaces: Arc<Workspaces>, settings: SettingsWatch) -> Self {
        Self {
            blobs: workspaces.blobs.clone(),
            workspaces,
            users: Users::default(),
            data_downloads: Quota::new(Limit::DataDownloads, 8),
            forks: Budget::new(Limit::Forks, 16, 1),
            store: writer.store.clone(),
            bus: writer.bus.clone(),
            membership: writer.membership.clone(),
            rendering: Rendering::new(settings.current().memory),
            admission: Admission::new(&settings.current()),
            settings,
            followers: Arc::new(Followers::new(
                writer.bus.clone(),
                writer.membership.clone(),
            )),
            idle_sessions: Arc::default(),
            writer,
        }
    }

    /// Counts a connection against the pod's `maxConnections`, and against its tenant's.
    pub fn admit_connection(&self, caller: &Caller) -> Result<Counted> {
        (self.admission).connection(&self.settings.current(), &caller.tenant)
    }

    pub(super) async fn apply<'a, T>(
        &self,
        target: impl Into<Target<'a>>,
        command: impl Fn(&mut Decision<'_>) -> Decided<T>,
    ) -> Result<Applied<T>> {
        self.writer
            .apply(&self.settings.current(), target, command)
            .await?
    }

    /// For a write outside a commit, which may have met one of the tenant's limits.
    pub(super) fn refusal(&self, tenant: &Tenant, error: StoreError) -> Error {
        let StoreError::Limit(limit) = error else {
            return error.into();
        };
        count_refusal(limit);
        Error::at_limit(limit, &self.settings.current().limits_of(tenant))
    }
}
