//! A run's row.

use sqlx::Row;
use sqlx::any::AnyRow;

use crate::domain::{Attempt, Outcome, Run, RunKind, RunOptions, RunState, Waits};
use crate::store::Result;
use crate::store::database::JsonColumns;
use crate::transcript::AbortCause;

macro_rules! run_columns {
    () => {
        "runs.id AS run, run_id, kind, state, pod, attempt, resumes, owner, request_hash, entry_id, options, abort_cause, ending,
        accepted_at, started_at, ended_at, waits_until, waits"
    };
}
pub(crate) use run_columns;

pub fn run_from(row: &AnyRow) -> Result<Run> {
    let kind: &str = row.try_get("kind")?;
    let kind = kind.parse().unwrap_or(RunKind::Unknown);
    let started_at: Option<i64> = row.try_get("started_at")?;
    let state = match (row.try_get("state")?, kind) {
        ("ended", _) => {
            let unreadable = || Outcome::error("how it ended cannot be read").into();
            RunState::Ended {
                ending: row.json_or("ending", unreadable).unwrap_or_else(unreadable),
                was_started: started_at.is_some(),
                ended_at: row.try_get("ended_at")?,
            }
        }
        ("queued", kind) if kind != RunKind::Unknown => RunState::Queued,
        ("running", kind) if kind != RunKind::Unknown => {
            let attempt = Attempt {
                number: row.try_get("attempt")?,
                pod: row.try_get("pod")?,
                resumes: row.try_get("resumes")?,
                started_at: started_at.unwrap_or_default(),
                abort: abort_cause(row),
            };
            match row.try_get("waits_until")? {
                Some(until) => RunState::Waiting {
                    last: Attempt {
                        pod: None,
                        ..attempt
                    },
                    until,
                },
                None => RunState::Running(attempt),
            }
        }
        _ => RunState::Unknown {
            abort: abort_cause(row),
        },
    };
    Ok(Run {
        row: row.try_get("run")?,
        run_id: row.try_get("run_id")?,
        kind,
        state,
        owner: row.try_get("owner")?,
        request_hash: row.try_get("request_hash")?,
        entry_id: row.try_get("entry_id")?,
        options: row
            .json_or("options", RunOptions::default)
            .unwrap_or_default(),
        accepted_at: row.try_get("accepted_at")?,
        waits: row.json_or("waits", Waits::default).unwrap_or_default(),
    })
}

/// A cause that cannot be read is still an order to stop.
pub fn abort_cause(row: &AnyRow) -> Option<AbortCause> {
    row.json_or("abort_cause", || AbortCause::Rpc)
}
