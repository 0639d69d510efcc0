//! What one connection follows, and for which of its observers.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::cluster::Topic;
use crate::domain::{Error, Result};
use crate::events::Following;
use crate::shares::Counted;

const MAX_SUBSCRIPTIONS: usize = 10_000;

#[derive(Default)]
pub struct Subscriptions {
    topics: HashMap<Topic, Observed>,
    /// The observers of all topics together.
    count: usize,
}

struct Observed {
    following: Following,
    observers: HashMap<String, Option<Counted>>,
}

impl Subscriptions {
    /// Calls `admit` if the observer is new, and `follow` if the topic is.
    pub fn add(
        &mut self,
        topic: Topic,
        observer: &str,
        admit: impl FnOnce() -> Result<Option<Counted>>,
        follow: impl FnOnce(Topic) -> Result<Following>,
    ) -> Result<&Following> {
        if (self.topics.get(&topic)).is_some_and(|it| it.observers.contains_key(observer)) {
            return Ok(&self.topics[&topic].following);
        }
        if self.count >= MAX_SUBSCRIPTIONS {
            return Err(Error::Invalid(format!(
                "a connection can subscribe to at most {MAX_SUBSCRIPTIONS} sessions"
            )));
        }
        let counted = admit()?;
        let observed = match self.topics.entry(topic.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Observed {
                following: follow(topic)?,
                observers: HashMap::new(),
            }),
        };
        observed.observers.insert(observer.to_owned(), counted);
        self.count += 1;
        Ok(&observed.following)
    }

    /// Returns whether that was the topic's last observer.
    pub fn remove(&mut self, topic: &Topic, observer: &str) -> bool {
        let Some(Observed { observers, .. }) = self.topics.get_mut(topic) else {
            return false;
        };
        self.count -= usize::from(observers.remove(observer).is_some());
        release_spare_room(observers);
        let was_last = observers.is_empty();
        if was_last {
            self.topics.remove(topic);
            release_spare_room(&mut self.topics);
        }
        was_last
    }

    /// Lets other tasks run in between, since there may be thousands.
    pub async fn end(self) {
        for observed in self.topics.into_values() {
            drop(observed);
            tokio::task::coop::consume_budget().await;
        }
    }
}

/// Otherwise each connection could keep the memory of its tenant's whole share, one after another.
fn release_spare_room<K: Eq + std::hash::Hash, V>(map: &mut HashMap<K, V>) {
    if map.capacity() > 4 * map.len() {
        map.shrink_to(2 * map.len());
    }
}
