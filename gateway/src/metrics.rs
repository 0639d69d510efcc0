//! What `/metrics` serves. Label values come from closed sets or from the settings, never from users.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    CounterVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts,
    TextEncoder,
};
use strum::VariantNames;

const LATENCY_BUCKETS: [f64; 14] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0,
];

const LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct Metrics {
    pub connections: IntGauge,
    pub slow_clients: IntCounter,
    pub rpc_requests: IntCounterVec,
    pub rpc_duration: HistogramVec,
    pub completions: IntCounterVec,
    pub runs: IntCounterVec,
    pub runs_active: IntGauge,
    pub runs_queued: IntGauge,
    pub time_to_first_token: HistogramVec,
    pub model_calls: IntCounterVec,
    pub tool_calls: IntCounterVec,
    pub tool_duration: HistogramVec,
    pub approvals: IntCounterVec,
    pub sandbox_commands: IntCounterVec,
    pub settings_changes: IntCounterVec,
    pub settings_refused: IntGauge,
    pub abort_latency: Histogram,
    pub tokens: IntCounterVec,
    pub spend: CounterVec,
    pub commit_conflicts: IntCounter,
    pub grouped_requests: IntCounterVec,
    pub takeovers: IntCounter,
    pub account_events: IntCounterVec,
    pub tenant_changes: IntCounter,
    pub erasures: IntGauge,
    pub job_runs: IntCounterVec,
    pub job_delay: Histogram,
    pub hook_calls: IntCounterVec,
    pub database_up: IntGauge,
    pub live_pods: IntGauge,
    internal_errors: IntCounterVec,
    tasks: IntGauge,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    connections: gauge("claw_connections", "Authenticated WebSocket connections"),
    slow_clients: counter(
        "claw_slow_clients_total",
        "Connections closed for not reading",
    ),
    rpc_requests: register(IntCounterVec::new(
        Opts::new("claw_rpc_requests_total", "Requests answered"),
        &["method", "outcome"],
    )),
    rpc_duration: register(HistogramVec::new(
        latency("claw_rpc_duration_seconds", "Time to answer a request"),
        &["method"],
    )),
    completions: counters(
        "claw_chat_completions_total",
        "Requests to /v1/chat/completions that passed log-in, by how they ended",
        "outcome",
        &["answered", "refused", "failed", "hung_up"],
    ),
    runs: counters(
        "claw_runs_total",
        "Runs ended by this pod",
        "outcome",
        &["final", "aborted", "error"],
    ),
    runs_active: gauge("claw_runs_active", "Runs that this pod works on"),
    runs_queued: gauge(
        "claw_runs_queued",
        "Inputs waiting behind the runs that this pod works on",
    ),
    time_to_first_token: register(HistogramVec::new(
        latency(
            "claw_time_to_first_token_seconds",
            "Time from a model call to its first text",
        ),
        &["model"],
    )),
    model_calls: register(IntCounterVec::new(
        Opts::new(
            "claw_model_calls_total",
            "Model calls that have ended, after their retries",
        ),
        &["model", "outcome"],
    )),
    tool_calls: register(IntCounterVec::new(
        Opts::new("claw_tool_calls_total", "Tool calls that have ended"),
        &["tool", "outcome"],
    )),
    tool_duration: register(HistogramVec::new(
        latency("claw_tool_duration_seconds", "Time that a tool call takes"),
        &["tool"],
    )),
    approvals: counters(
        "claw_approvals_total",
        "Requests for approval, and how they ended",
        "event",
        &["asked", "allowed", "denied", "timed_out", "withdrawn"],
    ),
    sandbox_commands: counters(
        "claw_sandbox_commands_total",
        "Confined commands, by how they ended",
        "outcome",
        &["exited", "ended", "not_run"],
    ),
    settings_changes: counters(
        "claw_settings_changes_total",
        "Changes to the settings that this pod has read",
        "outcome",
        &["applied", "refused"],
    ),
    settings_refused: gauge(
        "claw_settings_refused",
        "Whether this pod runs older settings, because it cannot use the newest",
    ),
    abort_latency: register(Histogram::with_opts(latency(
        "claw_abort_latency_seconds",
        "Time from an abort until its run has ended, or until the wait for that is given up",
    ))),
    tokens: counters(
        "claw_tokens_total",
        "Tokens that providers reported",
        "kind",
        &["input", "output", "cache_read", "cache_write"],
    ),
    spend: register(CounterVec::new(
        Opts::new(
            "claw_spend_total",
            "What model calls have cost, in the currency of the prices",
        ),
        &["model"],
    )),
    commit_conflicts: counter(
        "claw_commit_conflicts_total",
        "Commits that lost a race for their session, and were decided again",
    ),
    grouped_requests: register(IntCounterVec::new(
        Opts::new(
            "claw_grouped_requests_total",
            "Reads and commits that went to Postgres in one statement with others",
        ),
        &["kind", "outcome"],
    )),
    takeovers: counter("claw_takeovers_total", "Runs taken over from dead pods"),
    account_events: counters(
        "claw_mcp_account_events_total",
        "What has happened to users' accounts at MCP servers",
        "event",
        &[
            "connected",
            "refreshed",
            "expired",
            "provider_failed",
            "unreadable",
        ],
    ),
    tenant_changes: counter(
        "claw_tenant_changes_total",
        "Log-ins of users whose sessions are in a tenant that is no longer theirs",
    ),
    erasures: gauge("claw_erasures", "Tenants that are being erased"),
    job_runs: counters(
        "claw_job_runs_total",
        "Runs of scheduled jobs that have ended",
        "status",
        &["ok", "error", "skipped"],
    ),
    job_delay: register(Histogram::with_opts(latency(
        "claw_job_delay_seconds",
        "Time from when a job was due until its message was accepted",
    ))),
    hook_calls: counters(
        "claw_hook_calls_total",
        "Calls to hooks",
        "outcome",
        &["accepted", "refused"],
    ),
    database_up: gauge(
        "claw_database_up",
        "Whether this pod's last renewal reached the database",
    ),
    live_pods: gauge(
        "claw_ring_pods",
        "Live pods that take new runs, as this pod sees them",
    ),
    internal_errors: counters(
        "claw_internal_errors_total",
        "Failures that no request reports",
        "kind",
        InternalError::VARIANTS,
    ),
    tasks: gauge("claw_tasks", "Asynchronous tasks that are alive"),
});

/// This is registered on first use, so that it is absent where no NATS is configured.
pub static NATS_UP: LazyLock<IntGauge> =
    LazyLock::new(|| gauge("claw_nats_up", "Whether this pod is connected to NATS"));

/// A failure that no request reports. `docs/operations.md` explains each.
#[derive(Clone, Copy, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum InternalError {
    Poll,
    CatchUp,
    EventsLost,
    InboxFull,
    Publish,
    Subscribe,
    Decode,
    Unanswered,
    IdentityProvider,
    Schedule,
    Slack,
    Traces,
    Shutdown,
}

impl InternalError {
    /// Counts the failure, and logs it unless one of its kind was just logged. `cause` must hold
    /// no message text and no secret.
    pub fn report(self, cause: impl Display) {
        const KINDS: usize = InternalError::VARIANTS.len();
        static LOGGED_AT: Mutex<[Option<Instant>; KINDS]> = Mutex::new([None; KINDS]);
        let kind = Self::VARIANTS[self as usize];
        METRICS.internal_errors.with_label_values(&[kind]).inc();
        let logged_at = &mut LOGGED_AT.lock()[self as usize];
        if logged_at.is_none_or(|at| at.elapsed() > LOG_INTERVAL) {
            *logged_at = Some(Instant::now());
            tracing::warn!(kind, "{cause}");
        }
    }
}

static BEFORE_SCRAPE: Mutex<Vec<Box<dyn Fn() + Send>>> = Mutex::new(Vec::new());

/// For gauges that are too costly to update at every change.
pub fn before_each_scrape(update: impl Fn() + Send + 'static) {
    BEFORE_SCRAPE.lock().push(Box::new(update));
}

pub fn render() -> String {
    BEFORE_SCRAPE.lock().iter().for_each(|update| update());
    let runtime = tokio::runtime::Handle::current().metrics();
    METRICS.tasks.set(runtime.num_alive_tasks() as i64);
    TextEncoder::new()
        .encode_to_string(&prometheus::gather())
        .expect("gathered families are never empty")
}

pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("the metric's name is valid");
    prometheus::register(Box::new(metric.clone())).expect("the metric's name is unique");
    metric
}

fn counter(name: &str, help: &str) -> IntCounter {
    register(IntCounter::new(name, help))
}

fn gauge(name: &str, help: &str) -> IntGauge {
    register(IntGauge::new(name, help))
}

/// Starts each series at zero, or `rate` would miss its first event.
pub fn counters(name: &str, help: &str, label: &str, values: &[&str]) -> IntCounterVec {
    let counters = register(IntCounterVec::new(Opts::new(name, help), &[label]));
    for value in values {
        counters.with_label_values(&[value]);
    }
    counters
}

fn latency(name: &str, help: &str) -> HistogramOpts {
    HistogramOpts::new(name, help).buckets(LATENCY_BUCKETS.into())
}
