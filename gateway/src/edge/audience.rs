//! Who on this pod follows what. An event goes only to the followers of a topic of its own tenant,
//! and the pod subscribes to a topic only while it has followers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;

use super::outbox::Outbox;
use crate::cluster::{Bus, Membership, Subscription, Topic};
use crate::store::SessionKey;

/// The receiving end of a connection.
pub struct Listener {
    pub outbox: Outbox,
    pub is_session_scoped: bool,
    pub wants_tool_events: bool,
    pub is_delta_only: bool,
    pub needs_opening_delta: bool,
}

/// A listener that is equal only to itself.
#[derive(Clone)]
struct Member(Arc<Listener>);

impl PartialEq for Member {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Member {}

impl std::hash::Hash for Member {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.0).hash(hasher);
    }
}

struct Interest {
    /// When the pod began to follow, on the database's clock. Nothing earlier is caught up on.
    since: i64,
    subscription: Option<Subscription>,
    members: HashSet<Member>,
}

pub struct Audience {
    bus: Arc<Bus>,
    membership: Arc<Membership>,
    interests: RwLock<HashMap<Topic, Interest>>,
}

impl Audience {
    pub fn new(bus: Arc<Bus>, membership: Arc<Membership>) -> Self {
        Self {
            bus,
            membership,
            interests: RwLock::default(),
        }
    }

    /// The listener follows at once. The future completes when other pods' events will arrive too.
    pub fn join(&self, topic: Topic, listener: &Arc<Listener>) -> impl Future<Output = ()> + use<> {
        let mut interests = self.interests.write();
        let interest = interests.entry(topic).or_insert_with_key(|topic| Interest {
            since: self.membership.now_ms(),
            subscription: self.bus.subscribe(topic),
            members: HashSet::new(),
        });
        interest.members.insert(Member(listener.clone()));
        let established = interest
            .subscription
            .as_ref()
            .map(Subscription::established);
        async move {
            if let Some(established) = established {
                established.await;
            }
        }
    }

    pub fn leave(&self, topic: &Topic, listener: &Arc<Listener>) {
        listener.outbox.forget_runs();
        let mut interests = self.interests.write();
        if let Some(interest) = interests.get_mut(topic) {
            interest.members.remove(&Member(listener.clone()));
            if interest.members.is_empty() {
                interests.remove(topic);
            }
        }
    }

    /// Since when the pod has followed the session's commits, if it does.
    pub fn since(&self, key: &SessionKey) -> Option<i64> {
        let interests = self.interests.read();
        Topic::covering(key)
            .iter()
            .filter_map(|topic| interests.get(topic))
            .map(|interest| interest.since)
            .min()
    }

    /// The stable hashes of the tenants followed whole, and of the sessions followed singly.
    pub fn followed(&self) -> (Vec<u64>, Vec<u64>) {
        let (mut tenants, mut sessions) = (Vec::new(), Vec::new());
        for topic in self.interests.read().keys() {
            match topic {
                Topic::Tenant(tenant) | Topic::Commits(tenant) => {
                    tenants.push(tenant.stable_hash())
                }
                Topic::Session(key) => sessions.push(key.stable_hash()),
            }
        }
        (tenants, sessions)
    }

    /// The receivers of `chat` and `agent`.
    pub fn readers(&self, key: &SessionKey) -> Vec<Arc<Listener>> {
        let mut readers = self.members(&Topic::Session(key.clone()));
        // The others are among the tenant's.
        readers.retain(|listener| listener.is_session_scoped);
        readers.append(&mut self.members(&Topic::Tenant(key.tenant.clone())));
        readers
    }

    /// The receivers of `sessions.changed`.
    pub fn list_subscribers(&self, key: &SessionKey) -> Vec<Arc<Listener>> {
        self.members(&Topic::Commits(key.tenant.clone()))
    }

    /// The receivers of `session.message` and `session.operation`.
    pub fn subscribers(&self, key: &SessionKey) -> Vec<Arc<Listener>> {
        let mut subscribers = self.list_subscribers(key);
        subscribers.append(&mut self.members(&Topic::Session(key.clone())));
        subscribers.sort_by_key(Arc::as_ptr);
        subscribers.dedup_by(|one, other| Arc::ptr_eq(one, other));
        subscribers
    }

    pub fn everyone(&self) -> Vec<Arc<Listener>> {
        self.interests
            .read()
            .values()
            .flat_map(Interest::listeners)
            .collect()
    }

    fn members(&self, topic: &Topic) -> Vec<Arc<Listener>> {
        self.interests
            .read()
            .get(topic)
            .into_iter()
            .flat_map(Interest::listeners)
            .collect()
    }
}

impl Interest {
    fn listeners(&self) -> impl Iterator<Item = Arc<Listener>> {
        self.members.iter().map(|member| member.0.clone())
    }
}
