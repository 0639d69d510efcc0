//! Taking over a run whose pod has died, or that no pod could take.

use super::partial_reply::{append_partial, close_open_calls, saved_draft};
use crate::domain::{Assignment, Decided, Decision, Ending, Outcome, RunKind, Spending};
use crate::transcript::{Reply, Usage};

/// A run that outlives more pods than this may be what kills them.
const MAX_RESUMES: i64 = 2;

/// Resumes the run on `pod`, or ends it with its saved draft. Returns false if another pod was first.
pub fn take_over(
    decision: &mut Decision<'_>,
    orphan: &Assignment,
    pod: &str,
    count_tokens: fn(&str) -> u64,
) -> Decided<bool> {
    let Some((run, attempt)) = decision.state().assigned(orphan) else {
        return Ok(false);
    };
    let (run, attempt, pod) = (run.clone(), attempt.clone(), Some(pod.to_owned()));
    let pod_died = attempt.pod.is_some();
    // The model call that the dead pod was in is estimated from its draft and the call before it.
    if pod_died
        && let Some(draft) = saved_draft(decision, &run)?
        && decision.entry(&draft.entry_id)?.is_none()
    {
        let session = &decision.state().session;
        let prompt = session.details.last_usage.map_or(0, |usage| usage.total());
        let model = decision.model_of(&run);
        let call = Spending {
            payer: run.payer(&session.key.tenant),
            model: model.reference,
            price: model.price,
            reported: Usage::default(),
            estimated: Usage::uncached(prompt, count_tokens(&draft.text)),
        };
        decision.changes.spent.push(call);
    }
    let outcome = match attempt.abort {
        Some(cause) => Outcome::Aborted { cause },
        None if run.kind == RunKind::Background => {
            Outcome::error("the gateway that ran it has stopped")
        }
        None if pod_died && attempt.resumes >= MAX_RESUMES => Outcome::error(format!(
            "the run was given up after its pod died {} times",
            MAX_RESUMES + 1
        )),
        None => {
            close_open_calls(decision, &run, &[])?;
            decision.reassign(run, pod, pod_died);
            return Ok(true);
        }
    };
    let entry_id = decision.new_id();
    let answers = Vec::from_iter(append_partial(
        decision,
        &run,
        &outcome,
        entry_id,
        Reply::default(),
        &[],
    )?);
    decision
        .end_and_start_next(run, Ending { outcome, answers }, pod)
        .map(|()| true)
}
