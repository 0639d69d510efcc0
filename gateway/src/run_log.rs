//! The line that is logged when a run has ended, and the counts of what a commit did.

use crate::domain::{
    Changes, Choice, Commit, Fact, ModelCalls, Outcome, Run, RunKind, SessionKey, Verdict,
    reference,
};
use crate::metrics::METRICS;

/// The runs that a decision ends. A receipt is no work of the agent's.
pub fn ended_by(changes: &Changes) -> Vec<Run> {
    let runs = changes.changed_runs.iter().chain(&changes.new_run);
    let ended = runs.filter(|run| run.ending().is_some() && run.kind != RunKind::Receipt);
    ended.cloned().collect()
}

/// `calls` are known if this pod worked on the run. The line holds no message text.
pub fn log(key: &SessionKey, run: &Run, calls: Option<&ModelCalls>, now: i64) {
    let Some(ending) = run.ending() else { return };
    let failure = calls.and_then(|it| it.failure.as_deref());
    let cause = match &ending.outcome {
        Outcome::Final => None,
        Outcome::Aborted { cause } => Some(format!("{cause:?}").to_lowercase()),
        // The user's message may have the provider's words, which can quote the request.
        Outcome::Error { message, .. } => Some(failure.unwrap_or(message).to_owned()),
    };
    let [input_tokens, output_tokens] = run.tokens_with(calls.map_or([0; 2], |it| it.tokens));
    tracing::info!(
        tenant = key.tenant.as_str(),
        user = run.user_name(),
        session = key.as_str(),
        run = run.run_id,
        reference = reference(key, &run.run_id),
        kind = <&str>::from(run.kind),
        origin = <&str>::from(run.options.origin),
        model = calls.and_then(|it| it.model.as_deref()),
        input_tokens,
        output_tokens,
        duration_ms = (now - run.accepted_at).max(0),
        outcome = ending.outcome.state(),
        cause,
        trace_id = (run.options.traceparent.as_deref()).and_then(|it| it.split('-').nth(1)),
        "a run ended"
    );
}

pub fn count(commit: &Commit) {
    let count_approval = |event| METRICS.approvals.with_label_values(&[event]).inc();
    for fact in &commit.facts {
        match fact {
            Fact::Ended { ending, .. } => METRICS
                .runs
                .with_label_values(&[ending.outcome.state()])
                .inc(),
            Fact::Asked { .. } => count_approval("asked"),
            Fact::Resolved { approval_id } => {
                let approval = commit.approvals.iter().find(|it| it.id == *approval_id);
                match approval.and_then(|it| it.verdict()) {
                    Some(Verdict::Chosen(Choice::Deny)) => count_approval("denied"),
                    Some(Verdict::Chosen(_)) => count_approval("allowed"),
                    Some(Verdict::TimedOut) => count_approval("timed_out"),
                    Some(Verdict::Withdrawn) | None => count_approval("withdrawn"),
                }
            }
            _ => {}
        }
    }
}
