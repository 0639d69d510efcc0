//! What a model's refusals have taught this pod. A provider's error can quote the request, so any
//! user can word one: a lesson holds only for the tenant that drew it, and only for a while.

use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;

use crate::store::Tenant;

const MAX_TENANTS: usize = 10_000;
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quirks {
    pub needs_alternation: bool,
    pub refuses_tools: bool,
}

pub struct LearnedQuirks(Mutex<LruCache<Tenant, (Quirks, Instant)>>);

impl Default for LearnedQuirks {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_TENANTS)))
    }
}

impl LearnedQuirks {
    pub fn of(&self, tenant: &Tenant) -> Quirks {
        let learned = self.0.lock().get(tenant).copied();
        learned
            .filter(|(_, at)| at.elapsed() < KEPT_FOR)
            .map_or_else(Quirks::default, |(quirks, _)| quirks)
    }

    /// For quirks that a request has confirmed by succeeding.
    pub fn learn(&self, tenant: &Tenant, quirks: Quirks) {
        self.0
            .lock()
            .insert(tenant.clone(), (quirks, Instant::now()));
    }
}
