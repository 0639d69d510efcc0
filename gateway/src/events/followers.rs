//! Who on this pod follows what. The pod subscribes to a topic only while it has followers.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use parking_lot::RwLock;

use super::Follower;
use crate::cluster::{Bus, Membership, Subscription, Topic};
use crate::domain::SessionKey;

pub struct Followers {
    bus: Arc<Bus>,
    membership: Arc<Membership>,
    topics: RwLock<HashMap<Topic, FollowedTopic>>,
}

struct FollowedTopic {
    /// When the pod began to follow, on the database's clock. Nothing earlier is caught up on.
    since: i64,
    subscription: Option<Subscription>,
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
            topics: RwLock::default(),
        }
    }

    /// A follower may follow many topics, but each only once at a time.
    pub fn add(self: &Arc<Self>, topic: Topic, follower: Arc<dyn Follower>) -> Following {
        let address = Arc::as_ptr(&follower).addr();
        let mut topics = self.topics.write();
        let followed = topics
            .entry(topic.clone())
            .or_insert_with(|| FollowedTopic {
                since: self.membership.now_ms(),
                subscription: self.bus.subscribe(&topic),
                followers: HashMap::new(),
            });
        followed.followers.insert(address, follower);
        Following {
            followers: self.clone(),
            topic,
            address,
        }
    }

    /// Since when the pod has followed the session's commits without a break, if it does.
    pub fn since(&self, key: &SessionKey) -> Option<i64> {
        let (topics, covering) = (self.topics.read(), Topic::covering(key));
        covering
            .iter()
            .filter_map(|topic| Some(topics.get(topic)?.since))
            .min()
    }

    /// The stable hashes of the tenants followed whole, and of the sessions followed singly.
    pub(super) fn hashes(&self) -> (Vec<u64>, Vec<u64>) {
        let (mut tenants, mut sessions) = (Vec::new(), Vec::new());
        for topic in self.topics.read().keys() {
            match topic {
                Topic::Session(key) => sessions.push(key.stable_hash()),
                _ => tenants.push(topic.tenant().stable_hash()),
            }
        }
        (tenants, sessions)
    }

    /// The followers of `topic` or of `session`, each once.
    pub(super) fn of(&self, topic: Topic, session: Option<&SessionKey>) -> Vec<Arc<dyn Follower>> {
        let topics = self.topics.read();
        let followers = |topic| Some(&topics.get(&topic)?.followers);
        let first = followers(topic);
        let second = session.cloned().map(Topic::Session).and_then(followers);
        let is_new = |(address, _): &(&usize, _)| first.is_none_or(|it| !it.contains_key(address));
        let all = (first.into_iter().flatten()).chain(second.into_iter().flatten().filter(is_new));
        all.map(|(_, follower)| follower.clone()).collect()
    }

    pub(super) fn all(&self) -> Vec<Arc<dyn Follower>> {
        let topics = self.topics.read();
        let all: HashMap<_, _> = topics.values().flat_map(|it| &it.followers).collect();
        all.into_values().cloned().collect()
    }
}

impl Following {
    /// Completes when other pods' events arrive too. This pod's own arrive from the start.
    pub fn established(&self) -> impl Future<Output = Option<()>> + use<> {
        let topics = self.followers.topics.read();
        let subscription = topics
            .get(&self.topic)
            .and_then(|it| it.subscription.as_ref());
        OptionFuture::from(subscription.map(Subscription::established))
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let mut topics = self.followers.topics.write();
        if let Some(followed) = topics.get_mut(&self.topic) {
            followed.followers.remove(&self.address);
            if followed.followers.is_empty() {
                topics.remove(&self.topic);
            }
        }
    }
}
