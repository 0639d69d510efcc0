//! Aborting runs. The abort is committed, so it holds even if the run's pod dies.

use serde_json::json;

use crate::domain::{Assignment, Caller, Decided, Decision, Error, RunKind};
use crate::transcript::AbortCause;

/// Which of a session's runs to abort. The default is all of them.
#[derive(Clone, Default)]
pub struct AbortTarget {
    pub run_id: Option<String>,
    /// Leaves background runs alone, unless `run_id` names one.
    pub spares_background: bool,
}

#[derive(Default)]
pub struct Aborted {
    /// The runs that have ended, or will end, as aborted.
    pub run_ids: Vec<String>,
    /// Those whose pods must be told.
    pub running: Vec<Assignment>,
}

impl AbortTarget {
    pub fn includes(&self, run_id: &str, is_background: bool) -> bool {
        match &self.run_id {
            Some(wanted) => wanted == run_id,
            None => !(self.spares_background && is_background),
        }
    }
}

/// Aborts those of the targeted runs that the caller may stop. It is refused if there are only others.
pub fn abort(
    decision: &mut Decision<'_>,
    caller: &Caller,
    target: &AbortTarget,
    cause: AbortCause,
) -> Decided<Aborted> {
    let runs = decision.state().runs.iter();
    let targeted = runs.filter(|run| target.includes(&run.run_id, run.kind == RunKind::Background));
    let (allowed, others): (Vec<_>, Vec<_>) =
        targeted.cloned().partition(|run| caller.may_stop(run));
    if allowed.is_empty() && !others.is_empty() {
        return Err(Error::NotRunStarter.into());
    }
    let mut aborted = Aborted::default();
    for run in allowed {
        aborted.run_ids.push(run.run_id.clone());
        let row = run.row;
        decision.abort(run, cause)?;
        let state = decision.state();
        let running = state
            .runs
            .iter()
            .find(|it| it.row == row && it.attempt().is_some());
        aborted
            .running
            .extend(running.map(|it| it.assignment(&state.session.key)));
    }
    if !aborted.run_ids.is_empty() {
        decision.audit(
            caller,
            "abort",
            json!({"runIds": aborted.run_ids, "cause": cause}),
        );
    }
    Ok(aborted)
}
