//! What a failed run prints.

use super::{check::Violation, figures::tally, index::Index, record::*};

const SHOWN_PER_RULE: usize = 2;
const CONTEXT: Ms = 12_000;

pub fn print(record: &Record, violations: &mut [Violation]) {
    violations.sort_by_key(|it| it.rule);
    let index = Index::new(record);
    for of_one_rule in violations.chunk_by(|a, b| a.rule == b.rule) {
        for violation in of_one_rule.iter().take(SHOWN_PER_RULE) {
            println!("\nVIOLATION {:?}: {}", violation.rule, violation.what);
            if let Some((session, at)) = &violation.place {
                for (time, line) in history(&index, session, *at) {
                    println!("{:>7} ms  {line}", time - at);
                }
            }
        }
    }
    tally(
        "Violations",
        violations.iter().map(|it| format!("{:?}", it.rule)),
    );
}

/// The faults, and all that happened in a session, around a time.
fn history(index: &Index<'_>, session: &Session, at: Ms) -> Vec<(Ms, String)> {
    let (record, around) = (index.record, Span::new(at - CONTEXT, at + CONTEXT));
    let mut lines = Vec::new();
    let mut note = |span: Span, what: String| {
        if span.overlaps(around) {
            lines.push((span.from, format!("{what} (+{} ms)", span.to - span.from)));
        }
    };
    for it in &record.faults {
        note(it.span, format!("fault {:?} {:?}", it.fault, it.pod));
    }
    for it in record
        .operations
        .iter()
        .filter(|it| it.session == *session && it.kind != Kind::Read)
    {
        note(
            it.span,
            format!("{:?} {} on {}: {:?}", it.kind, it.id, it.pod, it.outcome),
        );
    }
    for run in record.runs.iter().filter(|it| it.session == *session) {
        let span = Span::new(
            run.started.unwrap_or(run.accepted),
            run.ended.unwrap_or(around.to),
        );
        note(
            span,
            format!("run {} ends {} {}", run.id, run.state, run.cause),
        );
        for it in index.calls_of(run) {
            note(
                it.span,
                format!("model call #{} for {} from {}", it.number, it.input, it.pod),
            );
        }
    }
    for it in record.entries.iter().filter(|it| it.session == *session) {
        let text = it.input.as_ref().unwrap_or(&it.text);
        note(
            Span::new(it.at, it.at),
            format!("entry of {:?}: {text:.80}", it.run),
        );
    }
    lines.sort_by_key(|(time, _)| *time);
    lines
}
