//! What a pod keeps in memory about users, so that a log-in needs no database.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::domain::{Caller, Identity, Tenant, UserChange};
use crate::store::Blocks;

const MAX_RECORDED: usize = 10_000;
/// A user's time of last log-in is this exact.
const RECORD_EVERY: Duration = Duration::from_secs(600);
/// Every connection has long seen a change of this age.
const CHANGES_KEPT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct State {
    /// The number of the latest change that this includes.
    pub number: i64,
    pub blocks: Blocks,
    changes: Vec<(i64, UserChange, Instant)>,
}

pub struct Users {
    pub state: watch::Sender<State>,
    /// For each user's id, the log-ins that this pod has recorded lately, by a hash of their identity and tenant.
    recorded: Mutex<LruCache<String, HashMap<u64, Instant>>>,
}

impl Default for Users {
    fn default() -> Self {
        Self {
            state: watch::Sender::default(),
            recorded: Mutex::new(LruCache::new(MAX_RECORDED)),
        }
    }
}

/// What of a caller a change can take away.
pub struct Admitted {
    user: String,
    folded_name: String,
    tenant: Tenant,
    groups: Vec<String>,
    since: i64,
}

impl State {
    pub fn admitted(&self, caller: &Caller) -> Admitted {
        Admitted {
            user: caller.owner.clone(),
            folded_name: caller.name.to_lowercase(),
            tenant: caller.tenant.clone(),
            groups: caller.groups.clone(),
            since: self.number,
        }
    }

    pub fn revokes(&self, it: &Admitted) -> bool {
        let takes_away = |change: &UserChange| match change {
            UserChange::Groups { user, groups } => {
                *user == it.user && !it.groups.iter().all(|had| groups.contains(had))
            }
            UserChange::Erased { tenant } => *tenant == it.tenant,
            UserChange::Blocks | UserChange::Unknown => false,
        };
        self.blocks.disabled.contains(&it.folded_name)
            || self.blocks.erasing.contains_key(&it.tenant)
            || self
                .changes
                .iter()
                .any(|(number, change, _)| *number > it.since && takes_away(change))
    }
}

impl Users {
    /// `after` is the number that the state had when `changes` were asked for.
    pub fn update(&self, after: i64, number: i64, changes: Vec<(i64, UserChange)>, blocks: Blocks) {
        for (_, change) in &changes {
            match change {
                UserChange::Groups { user, .. } => drop(self.recorded.lock().remove(user)),
                UserChange::Erased { .. } => self.recorded.lock().clear(),
                UserChange::Blocks | UserChange::Unknown => {}
            }
        }
        self.state.send_if_modified(|state| {
            // Another read may have been quicker.
            if state.number != after && state.number >= number {
                return false;
            }
            state.changes.retain(|(.., at)| at.elapsed() < CHANGES_KEPT);
            state.changes.extend(
                changes
                    .into_iter()
                    .map(|(number, it)| (number, it, Instant::now())),
            );
            (state.number, state.blocks) = (number, blocks);
            true
        });
    }

    pub fn is_recorded(&self, identity: &Identity, tenant: &Tenant) -> bool {
        let mut recorded = self.recorded.lock();
        let at = recorded
            .get(&identity.user_id())
            .and_then(|it| it.get(&hash(identity, tenant)));
        at.is_some_and(|at| at.elapsed() < RECORD_EVERY)
    }

    pub fn note_recorded(&self, identity: &Identity, tenant: &Tenant) {
        let mut recorded = self.recorded.lock();
        let mut log_ins = recorded.remove(&identity.user_id()).unwrap_or_default();
        log_ins.retain(|_, at| at.elapsed() < RECORD_EVERY);
        log_ins.insert(hash(identity, tenant), Instant::now());
        recorded.insert(identity.user_id(), log_ins);
    }
}

fn hash(identity: &Identity, tenant: &Tenant) -> u64 {
    use std::hash::BuildHasher;
    xxhash_rust::xxh3::Xxh3Builder::new().hash_one((identity, tenant))
}
