//! The writes that store a run's new state.

use crate::domain::{Changes, Run, RunOptions, RunState};
use crate::store::database::{Argument, Part, Write, to_json};
use crate::transcript::ShownMessage;

/// How much of a waiting message history can show.
pub const INPUT_PREVIEW_CHARS: usize = 8000;

/// The writes are ordered, because a turn must have ended before the session's next one starts.
pub fn update(run: &Run, changes: &Changes, now: &Argument) -> Write {
    let write = match &run.state {
        RunState::Running(attempt) => Write::new(
            "UPDATE runs SET state = 'running', pod = $1, attempt = $2, resumes = $3, abort_cause = COALESCE(abort_cause, $4),
                started_at = COALESCE(started_at, $5), input = NULL, input_preview = NULL, waits_until = NULL, waits = $6 WHERE TRUE AND id = $7",
        )
        .bind(attempt.pod.clone()).bind(attempt.number).bind(attempt.resumes).bind(attempt.abort.as_ref().map(to_json)).bind(now)
        .bind((run.waits.count > 0).then(|| to_json(&run.waits))),
        // `0007_approvals.sql` explains the pod.
        RunState::Waiting { until, .. } => {
            Write::new("UPDATE runs SET pod = 'waiting', waits_until = $1, waits = $2 WHERE TRUE AND id = $3").bind(*until).bind(to_json(&run.waits))
        }
        RunState::Ended { ending, .. } => Write::new(
            "UPDATE runs SET state = 'ended', ending = $1, ended_at = $2, output = $3, options = COALESCE($4, options),
                input = NULL, input_preview = NULL WHERE TRUE AND id = $5",
        )
        .bind(to_json(ending)).bind(now).bind(changes.output.as_ref().map(to_json))
        .bind(run.options.client.is_some().then(|| to_json(&RunOptions { client: None, ..run.options.clone() })))
        .grouped_as(Part::RunEnd),
        RunState::Unknown { abort } => {
            Write::new("UPDATE runs SET abort_cause = COALESCE(abort_cause, $1) WHERE TRUE AND id = $2").bind(abort.as_ref().map(to_json))
        }
        RunState::Queued => unreachable!("no stored run becomes queued"),
    };
    write.bind(run.row).ordered()
}

/// It returns the run's `id`.
pub fn insert(run: &Run, changes: &Changes, session: &Argument, now: &Argument) -> Write {
    let never = &Argument::Integer(None);
    let (state, started_at, ended_at) = match run.state {
        RunState::Running(_) | RunState::Waiting { .. } => ("running", now, never),
        RunState::Ended { .. } => ("ended", never, now),
        RunState::Queued | RunState::Unknown { .. } => ("queued", never, never),
    };
    let input = changes.queued_input.as_ref();
    let preview = input
        .and_then(ShownMessage::of)
        .map(|shown| to_json(&shown.preview(INPUT_PREVIEW_CHARS)));
    Write::new(
        "INSERT INTO runs (tenant, session, run_id, kind, state, pod, attempt, owner, request_hash, entry_id, options,
            ending, accepted_at, started_at, ended_at, input_preview, input)
        SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17 WHERE TRUE RETURNING id",
    )
    .bind(changes.state.session.key.tenant.as_str())
    .bind(session)
    .bind(run.run_id.as_str())
    .bind(<&str>::from(run.kind))
    .bind(state)
    .bind(run.attempt().and_then(|attempt| attempt.pod.clone()))
    .bind(run.attempt().map_or(0, |attempt| attempt.number))
    .bind(run.owner.as_str())
    .bind(run.request_hash.as_str())
    .bind(run.entry_id.as_str())
    .bind(to_json(&run.options))
    .bind(run.ending().map(to_json))
    .bind(now)
    .bind(started_at)
    .bind(ended_at)
    .bind(preview)
    .bind(input.map(to_json))
    .grouped_as(Part::NewRun)
    .ordered()
}
