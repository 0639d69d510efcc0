//! A limit that refuses at once, for things that are held too long to wait for.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::gauges::{self, Fullness, count_refusal};
use crate::domain::{Exhausted, Limit, Tenant};

#[derive(Clone)]
pub struct Quota(Arc<State>);

struct State {
    limit: Limit,
    total: usize,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    pod: usize,
    /// The count and the share of each tenant that holds any.
    tenants: HashMap<Tenant, (usize, usize)>,
}

/// Dropping it gives one back.
pub struct Counted {
    state: Arc<State>,
    tenant: Tenant,
}

impl Quota {
    pub fn new(limit: Limit, total: usize) -> Self {
        let counts = Mutex::default();
        let state = Arc::new(State {
            limit,
            total,
            counts,
        });
        gauges::watch(limit, &state, State::fullness);
        Self(state)
    }

    /// Takes one, if the tenant has fewer than `share`. A named tenant gets at most half of the total.
    pub fn take(&self, tenant: &Tenant, share: usize) -> Result<Counted, Exhausted> {
        let State { limit, total, .. } = *self.0;
        let share = share.min(if tenant.is_default() {
            total
        } else {
            (total / 2).max(1)
        });
        let mut counts = self.0.counts.lock();
        let held = counts.tenants.get(tenant).map_or(0, |(held, _)| *held);
        if counts.pod >= total || held >= share {
            count_refusal(limit);
            return Err(match counts.pod >= total {
                true => Exhausted::Pod(limit),
                false => Exhausted::Share(limit),
            });
        }
        counts.pod += 1;
        counts.tenants.insert(tenant.clone(), (held + 1, share));
        let (state, tenant) = (self.0.clone(), tenant.clone());
        Ok(Counted { state, tenant })
    }
}

impl State {
    fn fullness(&self) -> Fullness {
        let counts = self.counts.lock();
        let tenants = (counts.tenants.values()).map(|&(held, share)| held as f64 / share as f64);
        Fullness {
            pod: Some(counts.pod as f64 / self.total as f64),
            fullest_tenant: tenants.fold(0.0, f64::max),
            waiting: 0,
        }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut counts = self.state.counts.lock();
        counts.pod -= 1;
        match counts.tenants.get_mut(&self.tenant) {
            Some((held @ 2.., _)) => *held -= 1,
            _ => drop(counts.tenants.remove(&self.tenant)),
        }
    }
}
