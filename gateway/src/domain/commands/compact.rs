//! Compaction on request. It is a run, so it keeps messages waiting and can be aborted.

use super::branches::require_own_and_idle;
use crate::domain::{Caller, Decided, Decision, Run, RunKind, RunOptions};

/// With `keep_entries`, older entries leave the context and no summary is written.
pub fn compact(
    decision: &mut Decision<'_>,
    caller: &Caller,
    keep_entries: Option<usize>,
    pod: &str,
) -> Decided<()> {
    decision.require_session()?;
    let run_id = format!("compact-{}", decision.new_id());
    let options = RunOptions {
        keep_entries,
        silent: true,
        ..RunOptions::default()
    };
    let run = decision.new_run(caller, &run_id, [], options);
    start_compaction(decision, caller, run, Some(pod.to_owned()))
}

pub(super) fn start_compaction(
    decision: &mut Decision<'_>,
    caller: &Caller,
    run: Run,
    pod: Option<String>,
) -> Decided<()> {
    require_own_and_idle(decision, caller)?;
    decision.apply_limits(&run);
    decision.start(
        Run {
            kind: RunKind::Compaction,
            ..run
        },
        pod,
    );
    Ok(())
}
