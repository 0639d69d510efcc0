//! A limit that work waits for.
//!
//! Work first waits for its tenant's share and then for the pod's budget, each in order of arrival.
//! So a tenant's backlog waits in its own queue, and never ahead of another tenant.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::gauges::{self, Fullness, count_refusal};
use crate::domain::{Exhausted, Limit, Tenant};

#[derive(Clone)]
pub struct Budget(Arc<State>);

struct State {
    limit: Limit,
    total: usize,
    share: usize,
    /// The share of the tenant `default`.
    default_share: usize,
    pod: Arc<Semaphore>,
    /// For amounts larger than a share. Waiting for more than a share of `pod` would hold up everybody behind.
    oversized: Arc<Semaphore>,
    /// Only the tenants that hold or wait for something.
    tenants: Mutex<HashMap<Tenant, Arc<Semaphore>>>,
    waiting: AtomicUsize,
}

/// Dropping it gives the amount back.
pub struct Reserved {
    _of_pod: OwnedSemaphorePermit,
    _oversized: Option<OwnedSemaphorePermit>,
    of_share: OfShare,
}

struct OfShare {
    _permit: OwnedSemaphorePermit,
    account: Account,
}

/// Keeps a tenant's semaphore in the map.
struct Account {
    state: Arc<State>,
    tenant: Tenant,
    semaphore: Option<Arc<Semaphore>>,
}

impl Budget {
    /// The share is lowered if it is the whole, and a total of 1 is raised to allow for that.
    pub fn new(limit: Limit, total: usize, share: usize) -> Self {
        let total = total.clamp(2, u32::MAX as usize);
        let share = share.clamp(1, total - 1);
        Self::with_shares(limit, total, share, share)
    }

    /// The tenant `default` may use all of this one. A total of 1 stays, and tenants take turns with it.
    pub fn with_all_for_default(limit: Limit, total: usize, share: usize) -> Self {
        let total = total.clamp(1, u32::MAX as usize);
        Self::with_shares(limit, total, share.min(total - 1).max(1), total)
    }

    fn with_shares(limit: Limit, total: usize, share: usize, default_share: usize) -> Self {
        let state = Arc::new(State {
            limit,
            total,
            share,
            default_share,
            pod: Arc::new(Semaphore::new(total)),
            oversized: Arc::new(Semaphore::new(1)),
            tenants: Mutex::default(),
            waiting: AtomicUsize::new(0),
        });
        gauges::watch(limit, &state, State::fullness);
        Self(state)
    }

    /// Allows two amounts larger than a share at once, so that one slow client or model makes no other tenant wait.
    pub fn for_long_use(self) -> Self {
        self.0.oversized.add_permits(1);
        self
    }

    /// Waits until there is room. An amount larger than the share takes the whole share, and the pod
    /// has one such at a time. A task that holds some must not wait for more.
    pub async fn reserve(&self, tenant: &Tenant, amount: usize) -> Reserved {
        let of_share = self.wait_for_share(tenant, amount).await;
        self.wait_for_pod(of_share, amount).await
    }

    /// The same, but refuses once `deadline` has passed.
    pub async fn reserve_by(
        &self,
        tenant: &Tenant,
        amount: usize,
        deadline: Instant,
    ) -> Result<Reserved, Exhausted> {
        let limit = self.0.limit;
        let reserving = async {
            let of_share = timeout_at(deadline, self.wait_for_share(tenant, amount)).await;
            let of_share = of_share.map_err(|_| Exhausted::Share(limit))?;
            let reserved = timeout_at(deadline, self.wait_for_pod(of_share, amount)).await;
            reserved.map_err(|_| Exhausted::Pod(limit))
        };
        reserving.await.inspect_err(|_| count_refusal(limit))
    }

    async fn wait_for_share(&self, tenant: &Tenant, amount: usize) -> OfShare {
        let (state, share) = (&self.0, self.0.share_of(tenant));
        let semaphore = (state.tenants.lock().entry(tenant.clone()))
            .or_insert_with(|| Arc::new(Semaphore::new(share)))
            .clone();
        let account = Account {
            state: state.clone(),
            tenant: tenant.clone(),
            semaphore: Some(semaphore.clone()),
        };
        OfShare {
            _permit: self.acquire(semaphore, amount.min(share)).await,
            account,
        }
    }

    async fn wait_for_pod(&self, of_share: OfShare, amount: usize) -> Reserved {
        let share = self.0.share_of(&of_share.account.tenant);
        let oversized = (amount > share).then(|| self.acquire(self.0.oversized.clone(), 1));
        Reserved {
            _oversized: OptionFuture::from(oversized).await,
            _of_pod: self.acquire(self.0.pod.clone(), amount.min(share)).await,
            of_share,
        }
    }

    async fn acquire(&self, semaphore: Arc<Semaphore>, amount: usize) -> OwnedSemaphorePermit {
        self.0.waiting.fetch_add(1, Ordering::Relaxed);
        scopeguard::defer! { self.0.waiting.fetch_sub(1, Ordering::Relaxed); }
        let acquired = semaphore.acquire_many_owned(amount as u32).await;
        acquired.expect("the semaphore is never closed")
    }
}

impl Reserved {
    /// Gives the pod's part back now, and the tenant's after `pause`.
    pub fn release_after(self, pause: Duration) {
        let of_share = self.of_share;
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            drop(of_share);
        });
    }
}

impl State {
    fn share_of(&self, tenant: &Tenant) -> usize {
        match tenant.is_default() {
            true => self.default_share,
            false => self.share,
        }
    }

    fn fullness(&self) -> Fullness {
        let used =
            |semaphore: &Semaphore, of| 1.0 - semaphore.available_permits() as f64 / of as f64;
        let tenants = self.tenants.lock();
        let tenants = (tenants.iter()).map(|(tenant, it)| used(it, self.share_of(tenant)));
        Fullness {
            pod: Some(used(&self.pod, self.total)),
            fullest_tenant: tenants.fold(0.0, f64::max),
            waiting: self.waiting.load(Ordering::Relaxed),
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut tenants = self.state.tenants.lock();
        // Dropped under the lock, so that the last of several accounts sees that it is the last.
        self.semaphore = None;
        if (tenants.get(&self.tenant)).is_some_and(|it| Arc::strong_count(it) == 1) {
            tenants.remove(&self.tenant);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_tenants_backlog_is_not_ahead_of_another_tenant() {
        let (budget, [ann, bob]) = (
            Budget::new(Limit::Forks, 4, 2),
            ["ann", "bob"].map(Tenant::new),
        );
        let held = budget.reserve(&ann, 2).await;
        let mut backlog = Box::pin(budget.reserve(&ann, 1));
        assert!((&mut backlog).now_or_never().is_none());
        assert!(budget.reserve(&bob, 2).now_or_never().is_some());
        drop(held);
        assert!(backlog.now_or_never().is_some());
        assert!(budget.0.tenants.lock().is_empty());
    }

    #[tokio::test]
    async fn no_tenant_gets_the_whole_however_small_it_is_or_much_it_asks() {
        for (total, share) in [(0, 0), (1, 1), (2, 2), (3, 100), (1000, 250)] {
            let budget = Budget::new(Limit::Forks, total, share);
            let _held = budget.reserve(&Tenant::new("ann"), usize::MAX).await;
            let other = budget.reserve(&Tenant::new("bob"), 1).now_or_never();
            assert!(other.is_some(), "{share} of {total}");
        }
    }

    #[tokio::test]
    async fn an_amount_larger_than_a_share_holds_up_only_its_like() {
        let (budget, [ann, bob, cat]) = (
            Budget::new(Limit::Forks, 100, 50),
            ["ann", "bob", "cat"].map(Tenant::new),
        );
        let held = budget.reserve(&ann, 90).await;
        let mut second = Box::pin(budget.reserve(&bob, 90));
        assert!((&mut second).now_or_never().is_none());
        assert!(budget.reserve(&cat, 50).now_or_never().is_some());
        drop(held);
        assert!(second.now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_refusal_says_whose_room_ran_out_and_leaves_nothing_behind() {
        let (budget, tenants) = (
            Budget::new(Limit::Forks, 2, 1),
            ["a", "b", "c"].map(Tenant::new),
        );
        let held = (
            budget.reserve(&tenants[0], 1).await,
            budget.reserve(&tenants[1], 1).await,
        );
        let refusal = async |index| {
            budget
                .reserve_by(&tenants[index], 1, Instant::now())
                .await
                .err()
        };
        assert_eq!(refusal(0).await, Some(Exhausted::Share(Limit::Forks)));
        assert_eq!(refusal(2).await, Some(Exhausted::Pod(Limit::Forks)));
        drop(held);
        assert!(budget.0.tenants.lock().is_empty());
        assert_eq!(budget.0.fullness().waiting, 0);
    }
}
