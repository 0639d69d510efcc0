//! What the figures should be.

use crate::report::{Figure, Report, Verdict};

/// A figure that should be so many times less than OpenClaw's.
struct Relative {
    name: &'static str,
    times_less: f64,
    /// OpenClaw 2026.9.6 on two cores, for when no run of it is given.
    openclaw: f64,
}

const fn relative(name: &'static str, times_less: f64, openclaw: f64) -> Relative {
    Relative {
        name,
        times_less,
        openclaw,
    }
}

const RELATIVE: [Relative; 6] = [
    relative("turns.cpu", 150.0, 294.0),
    relative("tool-turns.cpu", 100.0, 512.0),
    relative("latency.first-delta.p50", 100.0, 189.0),
    relative("abort.model-closed.p50", 1.4, 2.8),
    relative("history.page.p50", 12.0, 10.5),
    relative("streams.added.p99", 5.0, 218.0),
];

const AT_MOST: &[(&str, f64)] = &[
    ("start.ready.p50", 150.0),
    ("start.idle-rss", 30.0),
    ("many-turns.cpu-ratio", 0.6),
    ("completions.cpu-ratio", 0.2),
    ("completions.first-delta-ratio", 0.2),
    ("completions.final-ratio", 0.2),
    ("idle.memory", 10.0),
    ("idle.memory-with-a-session", 10.0),
    ("idle.memory-after-large-frames", 10.0),
    ("latency.ack-in-commits", 5.0),
    ("many-streams.added.p99", 100.0),
    ("many-streams.behind.p99", 100.0),
    ("readers.incomplete", 0.0),
    ("reconnect.unserved", 0.0),
    ("large-session.history.growth", 1.5),
    ("large-session.ack.growth", 1.5),
    ("large-session.turn.growth", 1.5),
    ("large-session.abort.growth", 1.5),
    ("many-sessions.growth", 1.5),
    ("large-reply.cpu-growth", 1.5),
    ("large-reply.nats-growth", 1.5),
    ("scale-out.against-apart", 1.05),
    ("quiet-pod.events", 0.0),
    ("tenants.direct.one.cpu-ratio", 1.3),
    ("tenants.direct.one.ack-ratio", 1.3),
    ("tenants.direct.one.first-ack-ratio", 1.3),
    ("tenants.direct.many.cpu-ratio", 1.3),
    ("tenants.direct.many.ack-ratio", 1.3),
    ("tenants.direct.many.first-ack-ratio", 1.3),
    ("tenants.delayed.one.cpu-ratio", 1.3),
    ("tenants.delayed.one.ack-ratio", 1.3),
    ("tenants.delayed.one.first-ack-ratio", 1.3),
    ("tenants.delayed.many.cpu-ratio", 1.3),
    ("tenants.delayed.many.ack-ratio", 1.3),
    ("tenants.delayed.many.first-ack-ratio", 1.3),
    ("tenants.direct.many.default.refusals", 0.0),
    ("tenants.direct.many.named.refusals", 0.0),
    ("tenants.delayed.many.default.refusals", 0.0),
    ("tenants.delayed.many.named.refusals", 0.0),
    // These allow two round trips, and half of one for the work of the pod and of Postgres.
    ("tenants.delayed.one.default.ack-in-trips", 2.5),
    ("tenants.delayed.one.default.first-ack-in-trips", 2.5),
    ("tenants.delayed.one.named.ack-in-trips", 2.5),
    ("tenants.delayed.one.named.first-ack-in-trips", 2.5),
    ("admin.tenant-page.p50", 100.0),
    ("admin.tenant-search.p50", 100.0),
    ("admin.report.p50", 100.0),
    ("workspace.cpu-ratio", 1.2),
    ("workspace.time-ratio", 1.2),
    ("sandbox.added", 10.0),
    ("approvals.memory", 5.0),
    ("jobs.cores-added-by-idle", 0.01),
    ("jobs.last-start", 5.0),
    ("neighbours.photos.unanswered", 0.0),
];

/// The ends of names in `neighbours`, which has these figures for each load.
const UNDER_EVERY_LOAD: [(&str, f64); 4] = [
    (".deaths", 0.0),
    (".peak-rss", 400.0),
    (".others.failures", 0.0),
    (".others.slowdown", 3.0),
];

/// Whether the scenario is run on OpenClaw too.
pub fn compares(scenario: &str) -> bool {
    let has_target = |it: &Relative| it.name.split('.').next() == Some(scenario);
    scenario == "start" || RELATIVE.iter().any(has_target)
}

pub fn judge(report: &mut Report, openclaw: Option<&Report>) {
    let relative = RELATIVE.iter().map(|target| {
        let measured = openclaw.and_then(|run| run.figure(target.name));
        let base = measured.map_or(target.openclaw, |figure| figure.value);
        (target.name, base / target.times_less)
    });
    for (name, at_most) in relative.chain(AT_MOST.iter().copied()) {
        if let Some(figure) = report.figures.iter_mut().find(|it| it.name == name) {
            set_target(figure, at_most);
        }
    }
    for figure in &mut report.figures {
        for (end, at_most) in UNDER_EVERY_LOAD {
            if figure.name.starts_with("neighbours.") && figure.name.ends_with(end) {
                set_target(figure, at_most);
            }
        }
    }
}

fn set_target(figure: &mut Figure, at_most: f64) {
    let held = figure.value <= at_most;
    figure.target = Some(Verdict { at_most, held });
}
