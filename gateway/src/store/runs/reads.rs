//! Finding runs by id, by session and by pod.

use sqlx::Row;
use sqlx::any::AnyRow;

use super::row::{abort_cause, run_columns, run_from};
use crate::domain::{Assignment, Run, Session, SessionKey, Tenant};
use crate::store::database::JsonColumns;
use crate::store::sessions::key_from;
use crate::store::{Result, Store};
use crate::transcript::AbortCause;

const BACKGROUND_RUNS_LISTED: i64 = 32;

/// Takes further columns and conditions. It leaves out the kinds of run that this release does not know.
macro_rules! select_running {
    ($columns:literal, $conditions:literal) => {
        sqlx::query(concat!(
            "SELECT runs.id, runs.tenant, key, run_id, kind, attempt, owner, pod", $columns,
            " FROM runs JOIN sessions ON sessions.id = runs.session
            WHERE state <> 'ended' AND state = 'running' AND waits_until IS NULL AND kind IN ('turn', 'compaction', 'background') AND ", $conditions
        ))
    };
}

/// A run that is assigned to a pod, as that pod's sweep sees it.
pub struct AssignedRun {
    pub assignment: Assignment,
    pub abort: Option<AbortCause>,
    /// How many messages wait behind it.
    pub queued: i64,
}

impl Store {
    /// The run as it is now, whichever pod has it. A background run has its output once it has ended.
    pub async fn run(&self, assignment: &Assignment) -> Result<Option<(Run, Option<String>)>> {
        let select = concat!(
            "SELECT output, ",
            run_columns!(),
            " FROM runs WHERE id = $1 AND tenant = $2"
        );
        let tenant = assignment.key.tenant.as_str();
        let select = sqlx::query(select).bind(assignment.run).bind(tenant);
        let row = self.for_reading(&assignment.key.tenant).row(select).await?;
        row.map(|row| Ok((run_from(&row)?, row.optional_json("output")?)))
            .transpose()
    }

    pub async fn find_run(&self, session: &Session, run_id: &str) -> Result<Option<Run>> {
        let select = concat!(
            "SELECT ",
            run_columns!(),
            " FROM runs WHERE session = $1 AND run_id = $2"
        );
        let select = sqlx::query(select).bind(session.row).bind(run_id);
        self.for_reading(&session.key.tenant)
            .row(select)
            .await?
            .as_ref()
            .map(run_from)
            .transpose()
    }

    /// The newest first, ended or not.
    pub async fn background_runs(&self, session: &Session) -> Result<Vec<Run>> {
        let select = concat!(
            "SELECT ",
            run_columns!(),
            " FROM runs WHERE session = $1 AND kind = 'background' ORDER BY id DESC LIMIT $2"
        );
        let select = sqlx::query(select).bind(session.row);
        let rows = self
            .for_reading(&session.key.tenant)
            .rows(select.bind(BACKGROUND_RUNS_LISTED))
            .await?;
        rows.iter().map(run_from).collect()
    }

    /// Up to two of the tenant's sessions in which a run with this id is open.
    pub async fn sessions_running(&self, tenant: &Tenant, run_id: &str) -> Result<Vec<SessionKey>> {
        let select = sqlx::query(
            "SELECT runs.tenant, key FROM runs JOIN sessions ON sessions.id = runs.session
            WHERE runs.tenant = $1 AND run_id = $2 AND state <> 'ended' LIMIT 2",
        );
        let rows = self
            .for_commit(tenant)
            .rows(select.bind(tenant.as_str()).bind(run_id))
            .await?;
        rows.iter().map(key_from).collect()
    }

    /// The runs of all tenants that `pod` is to work on.
    pub async fn runs_assigned_to(&self, pod: &str) -> Result<Vec<AssignedRun>> {
        let select = select_running!(
            ", abort_cause, (SELECT COUNT(*) FROM runs AS waiting
                WHERE waiting.session = runs.session AND waiting.state <> 'ended' AND waiting.state = 'queued') AS queued",
            "pod = $1"
        );
        let rows = self.for_pod().rows_by_index(select.bind(pod)).await?;
        let assigned = rows.iter().map(|row| {
            Ok(AssignedRun {
                assignment: assignment(row)?,
                abort: abort_cause(row),
                queued: row.try_get("queued")?,
            })
        });
        assigned.collect()
    }

    /// The sessions of all tenants whose turn has waited until its time was up, or has been aborted. The oldest come first.
    pub async fn sessions_with_due_waits(&self, now: i64, limit: i64) -> Result<Vec<SessionKey>> {
        let select = sqlx::query(
            "SELECT runs.tenant, key FROM runs JOIN sessions ON sessions.id = runs.session
            WHERE state <> 'ended' AND waits_until IS NOT NULL AND (CASE WHEN abort_cause IS NULL THEN waits_until ELSE 0 END) <= $1
            ORDER BY (CASE WHEN abort_cause IS NULL THEN waits_until ELSE 0 END) LIMIT $2",
        );
        let rows = self
            .for_pod()
            .rows_by_index(select.bind(now).bind(limit))
            .await?;
        rows.iter().map(key_from).collect()
    }

    /// The running runs of all tenants whose pod is not `asker`, and has not renewed since `dead_before`.
    pub async fn orphaned_runs(&self, asker: &str, dead_before: i64) -> Result<Vec<Assignment>> {
        let select = select_running!(
            "",
            "COALESCE(pod, '') <> $1 AND NOT EXISTS (SELECT 1 FROM pods WHERE pods.id = runs.pod AND renewed_at >= $2)"
        );
        let select = select.bind(asker).bind(dead_before);
        let rows = self.for_pod().rows_by_index(select).await?;
        rows.iter().map(assignment).collect()
    }
}

fn assignment(row: &AnyRow) -> Result<Assignment> {
    Ok(Assignment {
        key: key_from(row)?,
        run: row.try_get("id")?,
        run_id: row.try_get("run_id")?,
        attempt: row.try_get("attempt")?,
        owner: row.try_get("owner")?,
        pod: row.try_get("pod")?,
        is_background: row.try_get::<&str, _>("kind")? == "background",
        payer: None,
    })
}
