//! A limit on bytes that exist already when they are counted, so that counting cannot wait or fail.
//! Their owner asks whether the share is full, and stops making more or drops some.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::gauges::{self, Fullness, count_refusal};
use crate::domain::{Exhausted, Limit, Tenant};

/// While the pod's budget is full, a share is this many times smaller.
const SHARE_DIVISOR_OF_A_FULL_POD: usize = 8;

pub struct Tally(Arc<State>);

struct State {
    limit: Limit,
    total: usize,
    share: usize,
    used: AtomicUsize,
    tenants: Mutex<HashMap<Tenant, Weak<TenantTally>>>,
    waiting: AtomicUsize,
    freed: Notify,
}

pub struct TenantTally {
    pod: Arc<State>,
    tenant: Tenant,
    used: AtomicUsize,
    turn: tokio::sync::Mutex<()>,
}

/// Dropping it takes the bytes off the count.
pub struct Tallied {
    tally: Arc<TenantTally>,
    bytes: usize,
}

impl Tally {
    pub fn new(limit: Limit, total: usize, share: usize) -> Self {
        let state = Arc::new(State {
            limit,
            total,
            share,
            used: AtomicUsize::new(0),
            tenants: Mutex::default(),
            waiting: AtomicUsize::new(0),
            freed: Notify::new(),
        });
        gauges::watch(limit, &state, State::fullness);
        Self(state)
    }

    pub fn of(&self, tenant: &Tenant) -> Arc<TenantTally> {
        let mut tenants = self.0.tenants.lock();
        let known = tenants.entry(tenant.clone()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let tally = Arc::new(TenantTally {
                pod: self.0.clone(),
                tenant: tenant.clone(),
                used: AtomicUsize::new(0),
                turn: tokio::sync::Mutex::default(),
            });
            *known = Arc::downgrade(&tally);
            tally
        })
    }
}

impl TenantTally {
    pub fn add(self: &Arc<Self>, bytes: usize) -> Tallied {
        self.used.fetch_add(bytes, SeqCst);
        self.pod.used.fetch_add(bytes, SeqCst);
        let tally = self.clone();
        Tallied { tally, bytes }
    }

    /// The bytes by which the tenant is over its own share, whatever other tenants hold.
    pub fn excess(&self) -> usize {
        self.used.load(SeqCst).saturating_sub(self.pod.share)
    }

    pub fn has_room(&self) -> bool {
        let share = match self.pod.used.load(SeqCst) > self.pod.total {
            true => self.pod.share / SHARE_DIVISOR_OF_A_FULL_POD,
            false => self.pod.share,
        };
        self.used.load(SeqCst) <= share
    }

    /// Waits until there is room, for at most `patience`. The tenant's next waiter goes on only
    /// when the result is dropped, so that all of them do not fill the same room.
    pub async fn wait_for_room(&self, patience: Duration) -> Result<impl Send + '_, Exhausted> {
        let pod = &self.pod;
        pod.waiting.fetch_add(1, SeqCst);
        scopeguard::defer! { pod.waiting.fetch_sub(1, SeqCst); }
        let waiting = async {
            let turn = self.turn.lock().await;
            loop {
                let freed = pod.freed.notified();
                if self.has_room() {
                    return turn;
                }
                freed.await;
            }
        };
        timeout(patience, waiting).await.map_err(|_| {
            count_refusal(pod.limit);
            Exhausted::Share(pod.limit)
        })
    }
}

impl State {
    fn fullness(&self) -> Fullness {
        // A tally takes the lock when it is dropped, so none is upgraded under it.
        let tenants = Vec::from_iter(self.tenants.lock().values().cloned());
        let used = (tenants.iter().filter_map(Weak::upgrade)).map(|it| it.used.load(SeqCst));
        Fullness {
            pod: Some(self.used.load(SeqCst) as f64 / self.total as f64),
            fullest_tenant: used.max().unwrap_or(0) as f64 / self.share as f64,
            waiting: self.waiting.load(SeqCst),
        }
    }
}

impl Drop for Tallied {
    fn drop(&mut self) {
        let pod = &self.tally.pod;
        self.tally.used.fetch_sub(self.bytes, SeqCst);
        pod.used.fetch_sub(self.bytes, SeqCst);
        if pod.waiting.load(SeqCst) > 0 {
            pod.freed.notify_waiters();
        }
    }
}

impl Drop for TenantTally {
    fn drop(&mut self) {
        let mut tenants = self.pod.tenants.lock();
        // A new tally may have taken this one's place already.
        if (tenants.get(&self.tenant)).is_some_and(|it| it.strong_count() == 0) {
            tenants.remove(&self.tenant);
        }
    }
}
