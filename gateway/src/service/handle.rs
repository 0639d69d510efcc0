//! What the use cases share.

use std::sync::Arc;

use crate::cluster::{Bus, Membership};
use crate::domain::{Decided, Decision, Result};
use crate::events::{Followers, IdleSessions};
use crate::settings::SettingsWatch;
use crate::store::Store;
use crate::writer::{Applied, Target, Writer};

pub struct Service {
    pub(super) store: Arc<Store>,
    pub(super) bus: Arc<Bus>,
    pub membership: Arc<Membership>,
    pub settings: SettingsWatch,
    pub(super) followers: Arc<Followers>,
    pub(super) idle_sessions: Arc<IdleSessions>,
    writer: Arc<Writer>,
}

impl Service {
    pub fn new(writer: Arc<Writer>, settings: SettingsWatch) -> Self {
        Self {
            store: writer.store.clone(),
            bus: writer.bus.clone(),
            membership: writer.membership.clone(),
            settings,
            followers: Arc::new(Followers::new(
                writer.bus.clone(),
                writer.membership.clone(),
            )),
            idle_sessions: Arc::default(),
            writer,
        }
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
}
