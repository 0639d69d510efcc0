//! What a pod stores while it works on a run. Each step passes the fence first.

use claw_config::QueueMode;

use super::{AbortTarget, Aborted, abort};
use crate::domain::{
    Assignment, Caller, Decided, Decision, Error, Run, RunKind, RunOptions, Spending, Stop,
    Undecided,
};
use crate::transcript::{AbortCause, Content};

const MAX_BACKGROUND_RUNS: usize = 16;

/// The attempt that writes, and the model calls that it has not stored yet.
pub struct Step<'a> {
    pub assignment: &'a Assignment,
    /// Oldest first.
    pub spent: Vec<Spending>,
    /// An earlier try at this step may have stored its entry.
    pub is_repeated: bool,
    pub unconfirmed: Vec<Unconfirmed>,
}

/// A commit whose answer never came. It may or may not have been stored.
#[derive(Clone)]
pub struct Unconfirmed {
    /// The entry that it would have stored.
    pub entry_id: String,
    /// How many of the model calls it held.
    pub calls: usize,
}

impl Step<'_> {
    /// Records the model calls, except those that an unconfirmed commit has stored.
    pub(super) fn record_calls(&self, decision: &mut Decision<'_>) -> Decided<()> {
        let mut stored_calls = 0;
        for commit in &self.unconfirmed {
            if commit.calls > stored_calls && decision.entry(&commit.entry_id)?.is_some() {
                stored_calls = commit.calls;
            }
        }
        decision.changes.spent = self.spent.iter().skip(stored_calls).cloned().collect();
        Ok(())
    }

    pub(super) fn has_stored(&self, decision: &Decision<'_>, entry_id: &str) -> Decided<bool> {
        Ok(self.is_repeated && decision.entry(entry_id)?.is_some())
    }
}

/// Stores a reply with tool calls, a tool's result, or a compaction within a turn.
pub fn append(
    decision: &mut Decision<'_>,
    step: &Step<'_>,
    entry_id: &str,
    content: &Content,
) -> Decided<Result<(), Stop>> {
    if let Err(stop) = decision.state().may_continue(step.assignment) {
        return Ok(Err(stop));
    }
    step.record_calls(decision)?;
    if !step.has_stored(decision, entry_id)? {
        decision.append(
            entry_id,
            decision.body(Some(&step.assignment.run_id), content.clone()),
        );
    }
    Ok(Ok(()))
}

/// Moves waiting steering messages into the transcript, between two model calls.
pub fn admit_steering(
    decision: &mut Decision<'_>,
    assignment: &Assignment,
) -> Decided<Result<(), Stop>> {
    match decision.state().may_continue(assignment) {
        Ok(_) => decision.join_turn(QueueMode::Steer).map(|_| Ok(())),
        Err(stop) => Ok(Err(stop)),
    }
}

/// Adds a background run on the turn's own pod, because the command's process is there.
pub fn start_background(
    decision: &mut Decision<'_>,
    turn: &Assignment,
    run_id: &str,
    title: &str,
) -> Decided<Result<(), Stop>> {
    let agent = match decision.state().may_continue(turn) {
        Ok(run) => Caller::agent_of(run, turn.key.tenant.clone()),
        Err(stop) => return Ok(Err(stop)),
    };
    let options = RunOptions {
        title: Some(title.to_owned()),
        ..RunOptions::default()
    };
    let run = decision.new_run(&agent, run_id, [], RunOptions::default());
    if decision.earlier_use(&run)?.is_none() {
        let runs = decision.state().runs.iter();
        if runs.filter(|run| run.kind == RunKind::Background).count() >= MAX_BACKGROUND_RUNS {
            let problem = format!("this session already has {MAX_BACKGROUND_RUNS} background runs");
            return Err(Error::Invalid(problem).into());
        }
        decision.start(
            Run {
                kind: RunKind::Background,
                options,
                ..run
            },
            turn.pod.clone(),
        );
    }
    Ok(Ok(()))
}

/// The agent may stop only what the turn's starter may.
pub fn stop_background(
    decision: &mut Decision<'_>,
    turn: &Assignment,
    target: &AbortTarget,
) -> Decided<Result<Aborted, Stop>> {
    let agent = match decision.state().may_continue(turn) {
        Ok(run) => Caller::agent_of(run, turn.key.tenant.clone()),
        Err(stop) => return Ok(Err(stop)),
    };
    match abort(decision, &agent, target, AbortCause::Rpc) {
        Err(Undecided::Refused(Error::NotRunStarter)) => {
            let problem = "another user started it, and only they or an admin may stop it";
            Err(Error::Invalid(problem.to_owned()).into())
        }
        aborted => aborted.map(Ok),
    }
}
