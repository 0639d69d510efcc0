//! Following a tenant or a session.

use std::sync::Arc;

use super::Service;
use crate::cluster::Topic;
use crate::domain::{Caller, Error, Owns, Permission, Result};
use crate::events::{Feed, Follower, Following};
use crate::shares::Counted;

impl Service {
    /// Counts a subscription that a client has asked for.
    pub fn admit_subscription(&self, caller: &Caller) -> Result<Counted> {
        self.admission.subscription(&caller.tenant)
    }

    pub fn follow(
        &self,
        caller: &Caller,
        topic: Topic,
        follower: Arc<dyn Follower>,
    ) -> Result<Following> {
        caller.require(Permission::Read)?;
        if *topic.tenant() != caller.tenant {
            return Err(Error::OtherTenant);
        }
        Ok(self
            .followers
            .add(topic, follower, caller.owns == Owns::All))
    }

    /// Followers get events only while the feed runs.
    pub fn feed(&self) -> Feed {
        Feed::new(
            self.store.clone(),
            self.bus.clone(),
            self.membership.clone(),
            self.followers.clone(),
            self.idle_sessions.clone(),
        )
    }
}
