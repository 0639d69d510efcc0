//! The operator's Prometheus metrics.

use std::sync::Arc;
use std::time::Duration;

use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, TextEncoder,
};
use strum::{AsRefStr, EnumIter, IntoEnumIterator};

use crate::resource::{ConditionType, RawGateway};

#[derive(Debug, AsRefStr, EnumIter)]
#[strum(serialize_all = "lowercase")]
enum OutcomeLabel {
    Ok,
    Problem,
    Error,
}

pub struct Metrics {
    pub watch_errors: IntCounter,
    reconciles: IntCounterVec,
    duration: Histogram,
    leader: IntGauge,
    gateways: IntGaugeVec,
    watched: Mutex<Vec<Store<RawGateway>>>,
}

fn register<M: Collector + Clone + 'static>(
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    prometheus::register(Box::new(metric.clone()))?;
    Ok(metric)
}

impl Metrics {
    pub fn register() -> prometheus::Result<Arc<Self>> {
        let opts = |name, help| Opts::new(name, help).namespace("claw_operator");
        let reconciles = opts("reconciles_total", "Reconciles, by outcome.");
        let duration = opts("reconcile_duration_seconds", "How long reconciles take.");
        let gateways = opts("gateways", "Gateways for which a condition is true.");
        let leader = opts("leader", "1 if this pod is the one that reconciles.");
        let watch_errors = opts("watch_errors_total", "Failures to list or watch objects.");
        let metrics = Self {
            watch_errors: register(IntCounter::with_opts(watch_errors))?,
            reconciles: register(IntCounterVec::new(reconciles, &["outcome"]))?,
            duration: register(Histogram::with_opts(HistogramOpts::from(duration)))?,
            leader: register(IntGauge::with_opts(leader))?,
            gateways: register(IntGaugeVec::new(gateways, &["condition"]))?,
            watched: Mutex::default(),
        };
        // A series has to exist before its first increase, or `rate()` misses that increase.
        for outcome in OutcomeLabel::iter() {
            metrics.reconciles.with_label_values(&[outcome]);
        }
        Ok(Arc::new(metrics))
    }

    pub fn reconciled<E>(&self, has_problem: Result<bool, E>, took: Duration) {
        let outcome = match has_problem {
            Ok(false) => OutcomeLabel::Ok,
            Ok(true) => OutcomeLabel::Problem,
            Err(_) => OutcomeLabel::Error,
        };
        self.reconciles.with_label_values(&[outcome]).inc();
        self.duration.observe(took.as_secs_f64());
    }

    /// Reports this process as the leader, with the gateways in `stores`, until the guard is dropped.
    pub fn leading(&self, stores: Vec<Store<RawGateway>>) -> impl Drop {
        *self.watched.lock() = stores;
        LeaderGuard(self)
    }

    pub fn render(&self) -> prometheus::Result<String> {
        let watched = self.watched.lock();
        self.leader.set((!watched.is_empty()).into());
        let gateways = watched.iter().flat_map(Store::state);
        let statuses: Vec<_> = gateways.map(|gateway| gateway.status()).collect();
        for type_ in ConditionType::iter() {
            let count = statuses
                .iter()
                .filter_map(|status| status.true_condition(type_))
                .count();
            self.gateways.with_label_values(&[type_]).set(count as i64);
        }
        TextEncoder::new().encode_to_string(&prometheus::gather())
    }
}

struct LeaderGuard<'a>(&'a Metrics);

impl Drop for LeaderGuard<'_> {
    fn drop(&mut self) {
        self.0.watched.lock().clear();
    }
}
