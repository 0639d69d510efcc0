//! This pod's lease, and its view of the others'.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use tokio::sync::Notify;

use super::placement;
use crate::domain::SessionKey;
use crate::metrics::METRICS;
use crate::store::{self, LivePod, Store};
use crate::transcript::new_id;

const RENEW_EVERY: Duration = Duration::from_secs(1);
/// A pod that has not renewed for this long is dead.
const LEASE: Duration = Duration::from_secs(5);
const LEASE_MS: i64 = LEASE.as_millis() as i64;
/// After a longer gap in our own renewals, the others may have had the same one.
const STEADY_GAP: Duration = Duration::from_secs(3);
/// A pod that has not renewed for this long stops its runs: others may have resumed them.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

pub struct Membership {
    /// New at each start, so a restarted pod is never mistaken for its former self.
    id: String,
    store: Arc<Store>,
    draining: AtomicBool,
    view: RwLock<View>,
    refresh: Notify,
}

struct View {
    /// The live pods that take new runs, by id.
    live_pods: Vec<LivePod>,
    renewed: Instant,
    /// The database's time at `renewed`.
    database_ms: i64,
    steady_since: Instant,
    last_renewal_failed: bool,
}

impl Membership {
    /// The pod becomes a member with its first [`Self::renew`].
    pub fn new(store: Arc<Store>) -> Self {
        let now = Instant::now();
        let view = View {
            live_pods: Vec::new(),
            renewed: now,
            database_ms: 0,
            steady_since: now,
            last_renewal_failed: false,
        };
        Self {
            id: new_id(),
            store,
            draining: AtomicBool::new(false),
            view: RwLock::new(view),
            refresh: Notify::new(),
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The pod for the session's next run. This only spreads the load: the store prevents overlapping runs.
    /// In a rollout, a session that needs something new goes to a pod that has it, if there is one.
    pub fn pod_for(&self, key: &SessionKey, needs_new_pod: bool) -> Option<String> {
        let view = self.view.read();
        let choose = |needs_blobs: bool| {
            let able = view
                .live_pods
                .iter()
                .filter(|pod| pod.reads_blobs || !needs_blobs);
            let pods = able.map(|pod| pod.id.as_str());
            placement::choose_pod(
                key,
                pods.filter(|&pod| pod != self.id || !self.is_draining()),
            )
        };
        choose(needs_new_pod)
            .or_else(|| choose(false))
            .map(str::to_owned)
    }

    /// This pod, which is known to be alive. While it shuts down, another that is not of version 0.1.0.
    pub fn this_pod_for(&self, key: &SessionKey) -> Option<String> {
        match self.is_draining() {
            true => self.pod_for(key, true),
            false => Some(self.id.clone()),
        }
    }

    /// The first pod does the work that only one pod should do. A pod of version 0.1.0 would leave out most of it.
    pub fn is_first(&self) -> bool {
        let view = self.view.read();
        let first = view.live_pods.iter().find(|pod| pod.reads_blobs);
        first.is_some_and(|pod| pod.id == self.id)
    }

    /// The pod's place among the live ones, from 0. `None` for one that is dead, drains or is of version 0.1.0.
    pub fn rank_of(&self, id: &str) -> Option<usize> {
        let view = self.view.read();
        let mut pods = view.live_pods.iter().filter(|pod| pod.reads_blobs);
        pods.position(|pod| pod.id == id)
    }

    /// The database's time, as of the last renewal and counted on from there.
    pub fn now_ms(&self) -> i64 {
        let view = self.view.read();
        view.database_ms + view.renewed.elapsed().as_millis() as i64
    }

    /// Pods that last renewed before this time are dead. None is, until this pod has itself been
    /// renewing for a full lease, so that an outage of the database does not make all pods seem dead.
    pub fn dead_before(&self) -> i64 {
        let view = self.view.read();
        let is_steady = view.renewed.duration_since(view.steady_since) >= LEASE
            && view.renewed.elapsed() < STEADY_GAP;
        if is_steady {
            view.database_ms - LEASE_MS
        } else {
            0
        }
    }

    pub fn reaches_database(&self) -> bool {
        let view = self.view.read();
        !view.last_renewal_failed && view.renewed.elapsed() < STEADY_GAP
    }

    pub fn has_given_up(&self) -> bool {
        self.view.read().renewed.elapsed() > GIVE_UP_AFTER
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    pub fn start_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    /// Makes the next renewal happen at once.
    pub fn refresh(&self) {
        self.refresh.notify_one();
    }

    pub async fn renew(&self) -> store::Result<()> {
        let renewal = self.store.renew(&self.id, self.is_draining(), LEASE_MS);
        let renewal = renewal.await;
        METRICS.database_up.set(renewal.is_ok().into());
        let mut view = self.view.write();
        let was_failing = std::mem::replace(&mut view.last_renewal_failed, renewal.is_err());
        match &renewal {
            Err(error) if !was_failing => tracing::warn!("cannot renew this pod's lease: {error}"),
            Ok(_) if was_failing => tracing::info!("the database is back"),
            _ => {}
        }
        let (pods, now_ms) = renewal?;
        let now = Instant::now();
        if now.duration_since(view.renewed) > STEADY_GAP {
            view.steady_since = now;
        }
        (view.live_pods, view.renewed, view.database_ms) = (pods, now, now_ms);
        METRICS.live_pods.set(view.live_pods.len() as i64);
        Ok(())
    }

    pub async fn keep_renewing(&self) {
        loop {
            let _ = tokio::time::timeout(RENEW_EVERY, self.refresh.notified()).await;
            // A failure is logged and kept in the view, and the next round tries again.
            let _ = self.renew().await;
        }
    }
}
