//! Reading runs without the lock.

use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::{Connection, JsonColumns, Statement};
use super::run::{abort_cause, run_columns};
use super::session::session_columns;
use super::{Assignment, Result, Run, RunKind, Session, SessionKey, Store, Tenant};
use crate::transcript::{AbortCause, Shown};

const BACKGROUND_RUNS_LISTED: i64 = 32;

/// A row for each open run, or one without a run. It takes further columns, and joins for them.
macro_rules! session_with_open_runs {
    ($columns:literal, $joins:literal) => {
        concat!(
            "SELECT found.*, ",
            run_columns!(),
            $columns,
            " FROM (SELECT ",
            session_columns!(),
            " FROM sessions WHERE tenant = $1 AND key = $2) AS found
             LEFT JOIN runs ON runs.session = found.id AND state <> 'ended'",
            $joins
        )
    };
}

/// A session and its open runs at one moment.
pub struct SessionView {
    pub session: Session,
    /// In the order accepted, each with the start of its input if that still waits.
    pub runs: Vec<(Run, Option<Shown>)>,
}

/// A running run, as its pod's sweep sees it.
pub struct Held {
    pub assignment: Assignment,
    pub abort: Option<AbortCause>,
    /// Inputs that wait behind it.
    pub queued: i64,
}

impl Store {
    /// One statement: an input moves from its run to the transcript in one commit, and must be seen
    /// in one of them.
    pub async fn session_view(&self, key: &SessionKey) -> Result<Option<SessionView>> {
        let select = sqlx::query(session_with_open_runs!(", input_preview", ""));
        let select = select.bind(key.tenant.as_str()).bind(key.as_str());
        let rows = self.read().await?.rows(select).await?;
        let Some(row) = rows.first() else {
            return Ok(None);
        };
        let runs = sorted_runs(&rows)?
            .into_iter()
            .map(|(run, row)| (run, row.json_or("input_preview", Shown::unreadable)));
        Ok(Some(SessionView {
            session: Session::from_row(&key.tenant, row)?,
            runs: runs.collect(),
        }))
    }

    /// A session and its open runs, for a holder that is about to ask for the context. A short
    /// newest entry comes along, which is mostly all that the remembered context lacks.
    pub async fn claim(&self, key: &SessionKey) -> Result<Option<(Session, Vec<Run>)>> {
        let select = sqlx::query(session_with_open_runs!(
            ", parent_id, bytes, body",
            " LEFT JOIN entries ON entries.session = found.id AND entries.id = leaf_id AND bytes <= 16384"
        ));
        let select = select.bind(key.tenant.as_str()).bind(key.as_str());
        let rows = self.read().await?.rows(select).await?;
        let Some(row) = rows.first() else {
            return Ok(None);
        };
        let session = Session::from_row(&key.tenant, row)?;
        self.contexts.add_leaf(&session, row)?;
        let runs = sorted_runs(&rows)?.into_iter().map(|(run, _)| run);
        Ok(Some((session, runs.collect())))
    }

    /// The run's row as it is now, whoever holds it.
    pub async fn run(&self, assignment: &Assignment) -> Result<Option<Run>> {
        let select = sqlx::query(concat!(
            "SELECT ",
            run_columns!(),
            " FROM runs WHERE id = $1 AND tenant = $2"
        ));
        self.row_of(assignment, select)
            .await?
            .as_ref()
            .map(Run::from_row)
            .transpose()
    }

    pub async fn find_run(&self, session: &Session, run_id: &str) -> Result<Option<Run>> {
        find(&mut self.read().await?, session, run_id).await
    }

    /// The newest first, ended or not.
    pub async fn background_runs(&self, session: &Session) -> Result<Vec<Run>> {
        let select = sqlx::query(concat!(
            "SELECT ",
            run_columns!(),
            " FROM runs WHERE session = $1 AND kind = 'background' ORDER BY id DESC LIMIT $2"
        ));
        let rows = self
            .read()
            .await?
            .rows(select.bind(session.row).bind(BACKGROUND_RUNS_LISTED))
            .await?;
        rows.iter().map(Run::from_row).collect()
    }

    /// What a background run printed, if its pod saw it end.
    pub async fn run_output(&self, assignment: &Assignment) -> Result<Option<String>> {
        let select = sqlx::query("SELECT output FROM runs WHERE id = $1 AND tenant = $2");
        let row = self.row_of(assignment, select).await?;
        row.map_or(Ok(None), |row| row.optional_json("output"))
    }

    async fn row_of(
        &self,
        assignment: &Assignment,
        select: Statement<'_>,
    ) -> Result<Option<AnyRow>> {
        let select = select
            .bind(assignment.run)
            .bind(assignment.key.tenant.as_str());
        self.read().await?.row(select).await
    }

    /// Up to two of the tenant's sessions in which a run with this id is open.
    pub async fn sessions_running(&self, tenant: &Tenant, run_id: &str) -> Result<Vec<SessionKey>> {
        let select = sqlx::query(
            "SELECT key FROM runs JOIN sessions ON sessions.id = runs.session
             WHERE runs.tenant = $1 AND run_id = $2 AND state <> 'ended' LIMIT 2",
        );
        let rows = self
            .read()
            .await?
            .rows(select.bind(tenant.as_str()).bind(run_id))
            .await?;
        rows.iter()
            .map(|row| Ok(SessionKey::new(tenant.clone(), row.try_get("key")?)))
            .collect()
    }

    /// The runs that are a pod's to work on, in every tenant.
    pub async fn runs_held_by(&self, pod: &str) -> Result<Vec<Held>> {
        let select = sqlx::query(
            "SELECT runs.id, runs.tenant, key, run_id, kind, attempt, owner, pod, abort_cause,
                 (SELECT COUNT(*) FROM runs AS waiting
                  WHERE waiting.session = runs.session AND waiting.state <> 'ended' AND waiting.state = 'queued') AS queued
             FROM runs JOIN sessions ON sessions.id = runs.session
             WHERE state <> 'ended' AND state = 'running' AND pod = $1",
        );
        let rows = self.read_by_index().await?.rows(select.bind(pod)).await?;
        let held = rows.iter().map(|row| {
            Ok(Held {
                assignment: assignment(row)?,
                abort: abort_cause(row),
                queued: row.try_get("queued")?,
            })
        });
        held.collect()
    }

    /// Running runs, in every tenant, whose pod is not `asker` and has not renewed since `dead_before`.
    pub async fn orphaned_runs(&self, asker: &str, dead_before: i64) -> Result<Vec<Assignment>> {
        let select = sqlx::query(
            "SELECT runs.id, runs.tenant, key, run_id, kind, attempt, owner, pod
             FROM runs JOIN sessions ON sessions.id = runs.session
             WHERE state <> 'ended' AND state = 'running' AND COALESCE(pod, '') <> $1
                 AND NOT EXISTS (SELECT 1 FROM pods WHERE pods.id = runs.pod AND renewed_at >= $2)",
        );
        self.read_by_index()
            .await?
            .rows(select.bind(asker).bind(dead_before))
            .await?
            .iter()
            .map(assignment)
            .collect()
    }
}

/// The open runs among the rows, in the order accepted. They are sorted here: given `ORDER BY id`, a
/// planner may walk all of the table's runs instead.
fn sorted_runs(rows: &[AnyRow]) -> Result<Vec<(Run, &AnyRow)>> {
    let mut runs = Vec::new();
    for row in rows {
        if row.try_get::<Option<i64>, _>("run")?.is_some() {
            runs.push((Run::from_row(row)?, row));
        }
    }
    runs.sort_by_key(|(run, _)| run.row);
    Ok(runs)
}

pub(super) async fn open_runs(db: &mut Connection, session: &Session) -> Result<Vec<Run>> {
    let select = sqlx::query(concat!(
        "SELECT ",
        run_columns!(),
        " FROM runs WHERE session = $1 AND state <> 'ended'"
    ));
    let rows = db.rows(select.bind(session.row)).await?;
    Ok(sorted_runs(&rows)?
        .into_iter()
        .map(|(run, _)| run)
        .collect())
}

pub(super) async fn find(
    db: &mut Connection,
    session: &Session,
    run_id: &str,
) -> Result<Option<Run>> {
    let select = sqlx::query(concat!(
        "SELECT ",
        run_columns!(),
        " FROM runs WHERE session = $1 AND run_id = $2"
    ));
    db.row(select.bind(session.row).bind(run_id))
        .await?
        .as_ref()
        .map(Run::from_row)
        .transpose()
}

fn assignment(row: &AnyRow) -> Result<Assignment> {
    Ok(Assignment {
        key: SessionKey::new(Tenant::new(row.try_get("tenant")?), row.try_get("key")?),
        run: row.try_get("id")?,
        run_id: row.try_get("run_id")?,
        attempt: row.try_get("attempt")?,
        owner: row.try_get("owner")?,
        pod: row.try_get("pod")?,
        is_background: row.try_get::<&str, _>("kind")? == RunKind::Background.name(),
    })
}
