//! The metrics that every limit has.

use std::sync::{Arc, LazyLock, Weak};

use prometheus::{GaugeVec, IntCounterVec, IntGaugeVec, Opts};
use strum::VariantArray;

use crate::domain::Limit;
use crate::metrics::{self, counters, register};

struct Gauges {
    used: GaugeVec,
    waiting: IntGaugeVec,
    refusals: IntCounterVec,
}

static GAUGES: LazyLock<Gauges> = LazyLock::new(|| Gauges {
    used: register(GaugeVec::new(
        Opts::new(
            "claw_limit_used_ratio",
            "How much of a limit is in use: of the pod's budget, or of the fullest tenant's share",
        ),
        &["limit", "of"],
    )),
    waiting: register(IntGaugeVec::new(
        Opts::new("claw_limit_waiting", "Work that waits for room in a limit"),
        &["limit"],
    )),
    refusals: counters(
        "claw_limit_refusals_total",
        "Work that a limit has refused",
        "limit",
        &Vec::from_iter(Limit::VARIANTS.iter().map(|limit| limit.name())),
    ),
});

/// How near a limit is. 1 means full.
#[derive(Default)]
pub struct Fullness {
    /// `None` for a limit that only tenants have.
    pub pod: Option<f64>,
    pub fullest_tenant: f64,
    pub waiting: usize,
}

pub fn report(limit: Limit, fullness: Fullness) {
    let used = |of| GAUGES.used.with_label_values(&[limit.name(), of]);
    fullness.pod.inspect(|&ratio| used("pod").set(ratio));
    used("tenant").set(fullness.fullest_tenant);
    let waiting = GAUGES.waiting.with_label_values(&[limit.name()]);
    waiting.set(fullness.waiting as i64);
}

/// Reports on `source` at each scrape, for as long as it lives.
pub(super) fn watch<T: Send + Sync + 'static>(
    limit: Limit,
    source: &Arc<T>,
    measure: fn(&T) -> Fullness,
) {
    let source = Arc::downgrade(source);
    metrics::before_each_scrape(move || {
        Weak::upgrade(&source).inspect(|it| report(limit, measure(it)));
    });
}

pub fn count_refusal(limit: Limit) {
    GAUGES.refusals.with_label_values(&[limit.name()]).inc();
}
