//! What a run measured. No test depends on these: on a starved machine they are merely large.

use std::collections::BTreeMap;

use super::{index::Index, record::*, schedule::Fault};

/// After a fault, a pod renews for this long before it takes over from another.
const LEASE: Ms = 5000;

pub fn print(record: &Record) {
    let index = Index::new(record);
    let changes = record.operations.iter().filter(|it| it.kind != Kind::Read);
    let acknowledged = changes.filter(|it| it.done().is_some());
    tally(
        "Faults",
        record.faults.iter().map(|it| format!("{:?}", it.fault)),
    );
    tally(
        "Acknowledged operations",
        acknowledged.map(|it| match it.kind {
            Kind::Rewind { .. } => "Rewind".into(),
            _ => format!("{:?}", it.kind),
        }),
    );
    tally(
        "Other outcomes",
        record
            .operations
            .iter()
            .filter(|it| it.done().is_none())
            .map(|it| match &it.outcome {
                Outcome::Refused(message) => format!("{message:.30}"),
                outcome => format!("{outcome:?}"),
            }),
    );
    tally("Runs", record.runs.iter().map(|it| it.state.clone()));
    tally(
        "Answers to requests for approval",
        record
            .answers
            .iter()
            .map(|it| match (it.is_acknowledged, it.allows) {
                (true, true) => "allowed".into(),
                (true, false) => "denied".into(),
                (false, _) => "late or lost".into(),
            }),
    );
    println!("{} workspace files written", record.files.len());
    let endings: usize = record.connections.iter().map(|it| it.endings.len()).sum();
    println!(
        "{} model calls, {} tool calls, {} connections, {endings} endings delivered",
        record.model_calls.len(),
        record.tool_runs.len(),
        record.connections.len(),
    );
    resumes(&index);
    without_nats(&index);
    without_postgres(&index);
    let is_drained = |run: &&Run| {
        let life = Span::new(run.accepted, run.ended.unwrap_or(Ms::MAX));
        let model_failed = index.calls_of(run).iter().any(|call| call.failed);
        record.struck(life, None, |it| {
            matches!(it, Fault::Drain | Fault::RollingRestart)
        }) && !model_failed
    };
    let drained = record.runs.iter().filter(is_drained);
    tally(
        "Runs open in a drain or rolling restart, with a sound model",
        drained.map(|it| it.state.clone()),
    );
}

fn resumes(index: &Index<'_>) {
    let record = index.record;
    let mut times: BTreeMap<_, Vec<Ms>> = BTreeMap::new();
    for kill in record.faults.iter().filter(|it| it.fault.kills()) {
        let at = kill.span.from;
        let cut = record
            .model_calls
            .iter()
            .filter(|call| kill.hit(&call.pod) && call.span.contains(at));
        for call in cut {
            let calls = index.run_of(call).map(|run| index.calls_of(run));
            let next = calls
                .unwrap_or_default()
                .iter()
                .find(|it| it.number > call.number);
            let Some(next) = next.filter(|next| next.pod != call.pod) else {
                continue;
            };
            let wait = Span::new(at - LEASE, next.span.from);
            let others = record.faults.iter().filter(|it| it.span.overlaps(wait));
            let is_alone = others
                .filter(|it| it.fault.harms() || it.fault.drains())
                .count()
                == 1;
            let company = if is_alone {
                "alone"
            } else {
                "amid other pod or Postgres faults"
            };
            times
                .entry((kill.fault, company))
                .or_default()
                .push(next.span.from - at);
        }
    }
    for ((fault, company), times) in times {
        spread(
            &format!("{fault:?} {company}, until the model is asked again"),
            times,
        );
    }
}

fn without_nats(index: &Index<'_>) {
    let record = index.record;
    let is_only_fault = |span: Span, pod: &str| {
        let lately = Span::new(span.from - LEASE, span.to);
        record.struck(
            Span::new(span.from, span.from),
            Some(pod),
            Fault::stops_nats,
        ) && !record.struck(lately, None, Fault::harms)
    };
    let mut stops = Vec::new();
    for abort in &record.operations {
        let ids = abort.done().into_iter().flat_map(|done| &done.aborted);
        let calls = ids
            .filter_map(|id| index.runs.get(&**id))
            .flat_map(|run| index.calls_of(run));
        for call in
            calls.filter(|call| call.pod != abort.pod && call.span.contains(abort.span.from))
        {
            let wait = Span::new(abort.span.from, call.span.to);
            if call.abandoned && (is_only_fault(wait, &call.pod) || is_only_fault(wait, &abort.pod))
            {
                stops.push(wait.to - wait.from);
            }
        }
    }
    spread(
        "Without NATS, abort until another pod hangs up on the model",
        stops,
    );
    let mut delays = Vec::new();
    for connection in &record.connections {
        for ending in &connection.endings {
            let ended = index.runs.get(&*ending.run).and_then(|run| run.ended);
            let ended = ended.filter(|&at| at > connection.opened);
            let wait = ended.filter(|&at| is_only_fault(Span::new(at, ending.at), &connection.pod));
            delays.extend(wait.map(|at| ending.at - at));
        }
    }
    spread("Without NATS, a run's end until a follower is told", delays);
}

fn without_postgres(index: &Index<'_>) {
    let record = index.record;
    let (mut requests, mut replies) = (Vec::new(), Vec::new());
    let pod_is_sound = |pod: &str, span| {
        !record.struck(span, Some(pod), |it| {
            it.kills() || it.drains() || it == Fault::Freeze
        })
    };
    for outage in record
        .faults
        .iter()
        .filter(|it| it.fault == Fault::PostgresDown)
    {
        // The server takes a moment to stop, and a request near the end may outwait the outage.
        let down = Span::new(outage.span.from + 200, outage.span.from + 14_000);
        let made = record
            .operations
            .iter()
            .filter(|it| down.contains(it.span.from));
        requests.extend(made.filter(|it| pod_is_sound(&it.pod, it.span)));
        let whole = record
            .model_calls
            .iter()
            .filter(|it| down.contains(it.span.to) && !it.abandoned && !it.failed);
        let until_stored = Span::new(outage.span.from, outage.span.to + LEASE);
        for call in whole.filter(|it| pod_is_sound(&it.pod, until_stored)) {
            let is_stored = record
                .entries
                .iter()
                .any(|it| it.model_call == Some(call.number));
            let state = index.run_of(call).map_or("", |run| &run.state);
            replies.push(if is_stored {
                "stored".into()
            } else {
                format!("not stored, {state}")
            });
        }
    }
    tally(
        "Without Postgres, answers",
        requests.iter().map(|it| format!("{:?}", it.outcome)),
    );
    spread(
        "Without Postgres, request until answer",
        requests
            .iter()
            .map(|it| it.span.to - it.span.from)
            .collect(),
    );
    tally(
        "Without Postgres, replies that the model finished",
        replies.into_iter(),
    );
}

pub fn tally(what: &str, names: impl Iterator<Item = String>) {
    let mut counts = BTreeMap::<_, usize>::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    println!("{what}: {} {counts:?}", counts.values().sum::<usize>());
}

fn spread(what: &str, mut times: Vec<Ms>) {
    times.sort_unstable();
    if let Some(longest) = times.last() {
        let (count, median) = (times.len(), times[times.len() / 2]);
        println!("{what}: median {median} ms, longest {longest} ms, of {count}");
    }
}
