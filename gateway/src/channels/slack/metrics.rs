//! Slack's series in `/metrics`.

use std::sync::LazyLock;

use prometheus::{IntCounterVec, IntGauge};

use crate::metrics::{counters, register};

pub struct Metrics {
    pub events: IntCounterVec,
    pub calls: IntCounterVec,
    pub replies: IntCounterVec,
    pub sockets: IntGauge,
    pub has_lease: IntGauge,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    events: counters(
        "claw_slack_events_total",
        "Messages and clicks from Slack",
        "outcome",
        &["stored", "ignored", "clicked", "unsigned", "failed"],
    ),
    calls: counters(
        "claw_slack_calls_total",
        "Calls to Slack's API",
        "outcome",
        &["ok", "limited", "refused", "failed"],
    ),
    replies: counters(
        "claw_slack_replies_total",
        "Replies that are no longer owed to Slack",
        "outcome",
        &["delivered", "dropped"],
    ),
    sockets: register(IntGauge::new(
        "claw_slack_sockets",
        "Open Socket Mode connections",
    )),
    has_lease: register(IntGauge::new(
        "claw_slack_lease",
        "Whether this pod writes to Slack",
    )),
});

pub fn count(series: &IntCounterVec, outcome: &str) {
    series.with_label_values(&[outcome]).inc();
}
