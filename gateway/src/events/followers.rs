//! Who on this pod follows what. The pod subscribes to a topic only while it has followers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures_util::future::OptionFuture;
use parking_lot::RwLock;

use super::Follower;
use crate::cluster::{Bus, Membership, Subscription, Topic};
use crate::domain::{SessionKey, Tenant};
use crate::store::Followed;

/// With more topics than this, a tenant is polled as a whole, and a named tenant's further topics
/// share one subscription to all of its sessions. Each subscription takes 7 kB in the NATS client.
const MAX_SEPARATE_TOPICS: usize = 256;

pub struct Followers {
    bus: Arc<Bus>,
    membership: Arc<Membership>,
    tenants: RwLock<HashMap<Tenant, FollowedTenant>>,
}

#[derive(Default)]
struct FollowedTenant {
    topics: HashMap<Topic, FollowedTopic>,
    /// The subscription to all of the tenant's sessions, while a topic uses it.
    whole: Weak<Subscription>,
}

struct FollowedTopic {
    /// When the pod began to follow, on the database's clock. Nothing earlier is caught up on.
    since: i64,
    subscription: Option<Arc<Subscription>>,
    /// The key is the follower's address in memory.
    followers: HashMap<usize, Arc<dyn Follower>>,
}

/// The follower gets the topic's events until this is dropped.
pub struct Following {
    followers: Arc<Followers>,
    topic: Topic,
    address: usize,
}

impl Followers {
    pub fn new(bus: Arc<Bus>, membership: Arc<Membership>) -> Self {
        Self {
            bus,
            membership,
            tenants: RwLock::default(),
        }
    }

    /// A follower may follow many topics, but each only once at a time. `is_personal` says that
    /// one person writes in the tenant, so all of its events are few and are worth no more subscriptions.
    pub fn add(
        self: &Arc<Self>,
        topic: Topic,
        follower: Arc<dyn Follower>,
        is_personal: bool,
    ) -> Following {
        let address = Arc::as_ptr(&follower).addr();
        let mut tenants = self.tenants.write();
        let FollowedTenant { topics, whole } = tenants.entry(topic.tenant().clone()).or_default();
        let max_separate = if is_personal { 1 } else { MAX_SEPARATE_TOPICS };
        // The default tenant may be a whole installation, whose text not every pod should get.
        let has_many = topics.len() >= max_separate && !topic.tenant().is_default();
        let followed = topics
            .entry(topic.clone())
            .or_insert_with(|| FollowedTopic {
                since: self.membership.now_ms(),
                subscription: match has_many || matches!(topic, Topic::Tenant(_)) {
                    true => self.subscribe_to_whole(topic.tenant(), whole),
                    false => self.bus.subscribe(&topic).map(Arc::new),
                },
                followers: HashMap::new(),
            });
        followed.followers.insert(address, follower);
        Following {
            followers: self.clone(),
            topic,
            address,
        }
    }

    fn subscribe_to_whole(
        &self,
        tenant: &Tenant,
        whole: &mut Weak<Subscription>,
    ) -> Option<Arc<Subscription>> {
        whole.upgrade().or_else(|| {
            let subscription = Arc::new(self.bus.subscribe(&Topic::Tenant(tenant.clone()))?);
            *whole = Arc::downgrade(&subscription);
            Some(subscription)
        })
    }

    /// Since when the pod has followed the session's commits without a break, if it does.
    pub fn since(&self, key: &SessionKey) -> Option<i64> {
        let tenants = self.tenants.read();
        let topics = &tenants.get(&key.tenant)?.topics;
        Topic::covering(key)
            .iter()
            .filter_map(|topic| Some(topics.get(topic)?.since))
            .min()
    }

    /// It may cover more than is followed.
    pub(super) fn hashes(&self) -> Followed {
        let mut followed = Followed::default();
        for (tenant, FollowedTenant { topics, .. }) in self.tenants.read().iter() {
            let hashes = topics.keys().map(|topic| match topic {
                Topic::Session(key) if topics.len() <= MAX_SEPARATE_TOPICS => {
                    Some(key.stable_hash())
                }
                _ => None,
            });
            followed.tenants.push(tenant.stable_hash());
            if let Some(sessions) = hashes.collect::<Option<Vec<_>>>() {
                followed.partly.push(tenant.stable_hash());
                followed.sessions.extend(sessions);
            }
        }
        followed
    }

    /// The followers of `topic` or of `session`, each once. Both are of the same tenant.
    pub(super) fn of(&self, topic: Topic, session: Option<&SessionKey>) -> Vec<Arc<dyn Follower>> {
        let tenants = self.tenants.read();
        let tenant = tenants.get(topic.tenant());
        let followers = |topic| Some(&tenant?.topics.get(&topic)?.followers);
        let first = followers(topic);
        let second = session.cloned().map(Topic::Session).and_then(followers);
        let is_new = |(address, _): &(&usize, _)| first.is_none_or(|it| !it.contains_key(address));
        let all = (first.into_iter().flatten()).chain(second.into_iter().flatten().filter(is_new));
        all.map(|(_, follower)| follower.clone()).collect()
    }

    pub(super) fn all(&self) -> Vec<Arc<dyn Follower>> {
        let tenants = self.tenants.read();
        let topics = tenants.values().flat_map(|it| it.topics.values());
        let all: HashMap<_, _> = topics.flat_map(|it| &it.followers).collect();
        all.into_values().cloned().collect()
    }
}

impl Following {
    /// Completes when other pods' events arrive too. This pod's own arrive from the start.
    pub fn established(&self) -> impl Future<Output = Option<()>> + use<> {
        let tenants = self.followers.tenants.read();
        let subscription = (tenants.get(self.topic.tenant()))
            .and_then(|it| it.topics.get(&self.topic)?.subscription.as_deref());
        OptionFuture::from(subscription.map(Subscription::established))
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let mut tenants = self.followers.tenants.write();
        let Some(FollowedTenant { topics, .. }) = tenants.get_mut(self.topic.tenant()) else {
            return;
        };
        if let Some(followed) = topics.get_mut(&self.topic) {
            followed.followers.remove(&self.address);
            if followed.followers.is_empty() {
                topics.remove(&self.topic);
            }
        }
        if topics.is_empty() {
            tenants.remove(self.topic.tenant());
        }
    }
}
