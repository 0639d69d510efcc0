//! Each rule catches a made-up history that breaks it.

use serde_json::json;

use super::{Rule, check};
use crate::chaos::{record::*, schedule::Fault};

/// Two whole turns in one session, at 0 s and 10 s, each lasting 5 s, with one follower.
fn good() -> Record {
    let session = Session {
        tenant: "ann".into(),
        key: "s".into(),
    };
    let mut record = Record::default();
    let mut follower = Connection {
        tenant: "ann".into(),
        pod: "a".into(),
        opened: -1,
        ..Connection::default()
    };
    for (number, at) in [(0, 0), (1, 10_000)] {
        let id = format!("ann.0.{number}");
        let (question, answer) = (format!("question{number}"), format!("answer{number}"));
        record.operations.push(Operation {
            id: id.clone(),
            session: session.clone(),
            kind: Kind::Send,
            pod: "a".into(),
            span: Span::new(at, at + 10),
            outcome: Outcome::Done(Done {
                started: true,
                ..Done::default()
            }),
        });
        record.runs.push(Run {
            id: id.clone(),
            session: session.clone(),
            place: number as i64 + 1,
            input_entry: question.clone(),
            accepted: at,
            started: Some(at),
            ended: Some(at + 5000),
            state: "final".into(),
            answers: vec![answer.clone()],
            ..Run::default()
        });
        let entry = Entry {
            session: session.clone(),
            active: true,
            run: Some(id.clone()),
            ..Entry::default()
        };
        let parent = record.entries.last().map(|it| it.id.clone());
        record.entries.extend([
            Entry {
                id: question.clone(),
                parent,
                at,
                input: Some(id.clone()),
                ..entry.clone()
            },
            Entry {
                id: answer,
                parent: Some(question),
                at: at + 5000,
                text: "hi".into(),
                model_call: Some(number),
                ..entry
            },
        ]);
        record.model_calls.push(ModelCall {
            number,
            input: id.clone(),
            pod: "a".into(),
            span: Span::new(at + 20, at + 4000),
            ..ModelCall::default()
        });
        follower.endings.push(Ending {
            run: id,
            state: "final".into(),
            text: "hi".into(),
            at: at + 5010,
        });
    }
    record.connections.push(follower);
    record.show("ann", &json!({"text": "ann.0.1"}));
    record
}

fn broken_by(spoil: impl FnOnce(&mut Record)) -> Vec<Rule> {
    let mut record = good();
    spoil(&mut record);
    let mut rules: Vec<_> = check(&record).iter().map(|it| it.rule).collect();
    rules.sort();
    rules.dedup();
    rules
}

#[track_caller]
fn assert_breaks(rule: Rule, spoil: impl FnOnce(&mut Record)) {
    assert_eq!(broken_by(spoil), [rule]);
}

/// Adds a copy of the first request, changed.
fn request(record: &mut Record, id: &str, kind: Kind, outcome: Outcome) {
    let first = record.operations[0].clone();
    record.operations.push(Operation {
        id: id.into(),
        kind,
        outcome,
        ..first
    });
}

/// Adds a model call for the first run.
fn model_call(record: &mut Record, pod: &str, at: Ms) {
    let (number, first) = (record.model_calls.len(), record.model_calls[0].clone());
    record.model_calls.push(ModelCall {
        number,
        pod: pod.into(),
        span: Span::new(at, at),
        ..first
    });
}

fn answer(record: &mut Record, allows: bool, sent: Ms) {
    record.answers.push(Answer {
        call: "call".into(),
        allows,
        sent,
        is_acknowledged: true,
    });
}

/// Adds a run of a call that was allowed at 50 ms.
fn tool_run(record: &mut Record, at: Ms) {
    answer(record, true, 50);
    record.tool_runs.push(ToolRun {
        id: "call".into(),
        model_call: 0,
        at,
    });
}

fn fault(record: &mut Record, fault: Fault, pod: &str) {
    record.faults.push(Struck {
        fault,
        pod: Some(pod.into()),
        span: Span::new(0, 7000),
    });
}

#[test]
fn what_the_promises_allow_passes() {
    assert_eq!(broken_by(|_| {}), []);
    assert_eq!(
        broken_by(|it| request(it, "ann.0.9", Kind::Send, Outcome::Unknown)),
        []
    );
    let late_call_of_a_frozen_pod = |it: &mut Record| {
        fault(it, Fault::Freeze, "b");
        model_call(it, "b", 7001);
    };
    assert_eq!(broken_by(late_call_of_a_frozen_pod), []);
}

#[test]
fn a_lost_input_is_caught() {
    for kind in [Kind::Send, Kind::Inject] {
        assert_breaks(Rule::AcknowledgedIsStored, |it| {
            request(it, "ann.0.9", kind, Outcome::Done(Done::default()))
        });
    }
    assert_breaks(Rule::AcknowledgedIsStored, |it| {
        it.entries[3].active = false
    });
}

#[test]
fn a_key_that_works_twice_is_caught() {
    assert_breaks(Rule::OneKeyOneRun, |it| {
        it.operations.push(it.operations[0].clone())
    });
    assert_breaks(Rule::OneKeyOneRun, |it| {
        it.entries.push(Entry {
            id: "again".into(),
            ..it.entries[2].clone()
        });
    });
}

#[test]
fn inputs_out_of_order_are_caught() {
    assert_breaks(Rule::InOrder, |it| {
        it.operations[0].span = Span::new(20_000, 20_010)
    });
    assert_breaks(Rule::InOrder, |it| it.runs[0].place = 3);
    assert_breaks(Rule::InOrder, |it| {
        request(it, "ann.0.9", Kind::Inject, Outcome::Done(Done::default()));
        let (id, parent, input) = (
            "note".into(),
            Some("answer1".into()),
            Some("ann.0.9".into()),
        );
        it.entries.push(Entry {
            id,
            parent,
            input,
            ..it.entries[2].clone()
        });
    });
}

#[test]
fn turns_that_overlap_are_caught() {
    assert_breaks(Rule::OneTurnAtATime, |it| it.runs[1].started = Some(4000));
    assert_breaks(Rule::OneTurnAtATime, |it| {
        let (id, parent) = ("stray".into(), Some("answer1".into()));
        it.entries.push(Entry {
            id,
            parent,
            model_call: None,
            ..it.entries[1].clone()
        });
    });
}

#[test]
fn a_stale_holders_write_is_caught() {
    assert_breaks(Rule::OnlyTheHolderWrites, |it| model_call(it, "b", 3000));
    assert_breaks(Rule::OnlyTheHolderWrites, |it| {
        it.entries[3].model_call = Some(0)
    });
}

#[test]
fn a_run_without_a_proper_end_is_caught() {
    assert_breaks(Rule::EveryRunEnds, |it| {
        it.runs[1].ended = None;
        it.connections.clear();
    });
    assert_breaks(Rule::ErrorsHaveACause, |it| {
        fault(it, Fault::RollingRestart, "a");
        (it.runs[0].state, it.runs[0].resumes) = ("error".into(), 2);
        it.connections.clear();
    });
    assert_breaks(Rule::SessionsStayUsable, |it| {
        request(it, "ann.last.0", Kind::LastSend, Outcome::Retryable)
    });
}

#[test]
fn work_that_ignores_an_abort_is_caught() {
    let aborted = vec!["ann.0.0".into()];
    let promise = Outcome::Done(Done {
        aborted,
        ..Done::default()
    });
    assert_breaks(Rule::AbortIsAnOrder, |it| {
        request(it, "ann.0.9", Kind::Abort, promise)
    });
    assert_breaks(Rule::NothingStartsAfterTheEnd, |it| {
        model_call(it, "a", 7000)
    });
    assert_breaks(Rule::NothingStartsAfterTheEnd, |it| {
        it.entries[1].tool_calls.push("call".into());
        tool_run(it, 7000);
    });
}

#[test]
fn a_tool_that_runs_twice_or_unrecorded_is_caught() {
    assert_breaks(Rule::ToolsRunOnce, |it| tool_run(it, 100));
    assert_breaks(Rule::ToolsRunOnce, |it| {
        it.entries[1].tool_calls.push("call".into());
        tool_run(it, 100);
        tool_run(it, 200);
    });
}

#[test]
fn a_call_that_runs_unapproved_is_caught() {
    for answers in [&[][..], &[(false, 50)], &[(true, 200)]] {
        assert_breaks(Rule::OnlyApprovedCallsRun, |it| {
            it.entries[1].tool_calls.push("call".into());
            tool_run(it, 100);
            it.answers.clear();
            answers
                .iter()
                .for_each(|&(allows, sent)| answer(it, allows, sent));
        });
    }
    assert_breaks(Rule::OneAnswerCounts, |it| {
        [true, false]
            .into_iter()
            .for_each(|allows| answer(it, allows, 50))
    });
}

#[test]
fn a_lost_or_misplaced_write_is_caught() {
    assert_breaks(Rule::WritesAreKept, |it| {
        it.entries[1].succeeded = Some("write_0".into())
    });
    for (tenant, text) in [("bob", "write_0"), ("ann", "write")] {
        assert_breaks(Rule::WritesAreKept, |it| {
            it.entries[1].tool_calls.push("write_0".into());
            it.files.push(File {
                tenant: tenant.into(),
                path: "write_0".into(),
                text: text.into(),
            });
        });
    }
}

#[test]
fn a_missing_or_second_ending_is_caught() {
    assert_breaks(Rule::FollowersGetOneEnding, |it| {
        drop(it.connections[0].endings.pop())
    });
    assert_breaks(Rule::FollowersGetOneEnding, |it| {
        it.connections[0].closed = Some(20_000);
        it.connections[0].endings.remove(0);
    });
    assert_breaks(Rule::FollowersGetOneEnding, |it| {
        it.connections[0].endings.extend_from_within(1..)
    });
}

#[test]
fn text_that_differs_from_the_store_is_caught() {
    assert_breaks(Rule::ShownEqualsStored, |it| {
        it.connections[0].endings[0].text = "ho".into()
    });
    assert_breaks(Rule::ShownEqualsStored, |it| {
        it.connections[0].endings[0].state = "aborted".into()
    });
    let replies = vec![("answer0".into(), "ho".into())];
    let page = Outcome::Done(Done {
        replies,
        ..Done::default()
    });
    assert_breaks(Rule::ShownEqualsStored, |it| {
        request(it, "ann.0.9", Kind::Read, page)
    });
}

#[test]
fn a_leak_between_tenants_is_caught() {
    assert_breaks(Rule::TenantsAreApart, |it| {
        it.show("bob", &json!([{"text": "about ann.0.1"}]))
    });
    assert_breaks(Rule::TenantsAreApart, |it| {
        it.entries[0].session.tenant = "bob".into()
    });
}

#[test]
fn a_dropped_socket_and_a_crash_are_caught() {
    assert_breaks(Rule::SocketsStayOpen, |it| {
        fault(it, Fault::PostgresDown, "a");
        (it.connections[0].closed, it.connections[0].dropped) = (Some(6000), true);
    });
    assert_breaks(Rule::PodsStayUp, |it| it.crashes.push("panicked".into()));
}
