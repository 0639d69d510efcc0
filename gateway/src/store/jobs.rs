//! Jobs, the scheduler's claims on them, and the records of their runs.

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::database::{Connection, JsonColumns, Statement, to_json};
use super::tenants::audit;
use super::{Result, Store, StoreError};
use crate::domain::{AuditRecord, Error, Job, JobRun, JobStatus, Tenant};

const RUNS_KEPT_FOR_A_USER: i64 = 2000;

/// The jobs that are due by `$1`, and those whose run has ended. Each reads one partial index.
const DUE: &str = "SELECT id FROM jobs WHERE wake_at <= $1 ORDER BY wake_at";
const ENDED: &str = "SELECT id FROM jobs WHERE open_run IS NOT NULL AND wake_at IS NULL AND NOT EXISTS (
    SELECT 1 FROM runs WHERE runs.tenant = jobs.tenant AND run_id = jobs.open_run AND state <> 'ended')";

pub struct JobRunFilter<'a> {
    pub job: Option<&'a str>,
    pub status: Option<JobStatus>,
    pub oldest_first: bool,
    pub offset: i64,
    pub limit: i64,
}

impl Store {
    pub async fn job(&self, tenant: &Tenant, user_id: &str, id: &str) -> Result<Option<Job>> {
        let select = sqlx::query(
            "SELECT id, tenant, user_id, rev, body FROM jobs WHERE id = $1 AND tenant = $2 AND user_id = $3",
        );
        let select = select.bind(id).bind(tenant.as_str()).bind(user_id);
        let row = self.for_reading(tenant).row(select).await?;
        row.as_ref().map(job_from).transpose()
    }

    pub async fn jobs(&self, tenant: &Tenant, user_id: &str) -> Result<Vec<Job>> {
        let select = sqlx::query(
            "SELECT id, tenant, user_id, rev, body FROM jobs WHERE tenant = $1 AND user_id = $2",
        );
        let select = select.bind(tenant.as_str()).bind(user_id);
        Ok(readable(&self.for_reading(tenant).rows(select).await?))
    }

    /// Returns false if a job with that id exists.
    pub async fn add_job(&self, job: &Job, max_jobs: u32, record: &AuditRecord) -> Result<bool> {
        let tenant = job.tenant.as_str();
        let mut db = self.for_commit(&job.tenant).write().await?;
        if self.is_postgres() {
            // Adds on several pods take turns, so that the count is exact.
            let lock = sqlx::query("SELECT 1 FROM pg_advisory_xact_lock(13, hashtext($1))");
            db.rows(lock.bind(&job.user_id)).await?;
        }
        let insert = sqlx::query(
            "INSERT INTO jobs (id, tenant, user_id, rev, body, wake_at) VALUES ($1, $2, $3, 1, $4, $5) ON CONFLICT (id) DO NOTHING",
        );
        let insert = insert.bind(&job.id).bind(tenant).bind(&job.user_id);
        if db
            .execute(insert.bind(to_json(job)).bind(job.wake_at()))
            .await?
            == 0
        {
            return Ok(false);
        }
        let count = sqlx::query("SELECT COUNT(*) FROM jobs WHERE tenant = $1 AND user_id = $2");
        let count: i64 = db
            .only_row(count.bind(tenant).bind(&job.user_id))
            .await?
            .try_get(0)?;
        if count > max_jobs.into() {
            return Err(StoreError::Declined(Error::TooManyJobs(max_jobs)));
        }
        add_audit(&mut db, record).await?;
        db.commit().await.map(|()| true)
    }

    /// Saves or deletes a job, together with its records, and ends any claim on it.
    /// Returns false, and stores nothing, if the job has changed since it was read.
    pub async fn save_job(
        &self,
        job: &Job,
        deletes: bool,
        run: Option<&JobRun>,
        record: Option<&AuditRecord>,
    ) -> Result<bool> {
        let access = self.for_commit(&job.tenant);
        let mut db = match run.is_some() || record.is_some() {
            true => access.write().await?,
            false => access.write_in_one_statement().await?,
        };
        let write = match deletes {
            true => sqlx::query("DELETE FROM jobs WHERE id = $1 AND rev = $2")
                .bind(&job.id)
                .bind(job.rev),
            false => update(job),
        };
        if db.execute(write).await? == 0 {
            return Ok(false);
        }
        if let Some(run) = run {
            add_run(&mut db, job, run).await?;
        }
        if let Some(record) = record {
            add_audit(&mut db, record).await?;
        }
        db.commit().await.map(|()| true)
    }

    /// The one look that the scheduler takes each second: whether any job is due, and whether any job's run has ended.
    pub async fn jobs_to_claim(&self, now: i64) -> Result<(bool, bool)> {
        let select =
            format!("SELECT COALESCE(({DUE} LIMIT 1), ''), COALESCE(({ENDED} LIMIT 1), '')");
        let mut db = self.for_pod().read_by_index().await?;
        let row = db
            .only_row(sqlx::query(AssertSqlSafe(select)).bind(now))
            .await?;
        let found = |column: usize| row.try_get::<String, _>(column).map(|id| !id.is_empty());
        Ok((found(0)?, found(1)?))
    }

    /// Takes up to `limit` jobs that are due or else whose run has ended. Unless they are saved, they are due again at `until`.
    pub async fn claim_jobs(
        &self,
        due: bool,
        now: i64,
        until: i64,
        limit: i64,
    ) -> Result<Vec<Job>> {
        let select = if due { DUE } else { ENDED };
        let chosen = match self.is_postgres() {
            true => format!("= ANY (ARRAY ({select} LIMIT $3 FOR UPDATE SKIP LOCKED))"),
            false => format!("IN ({select} LIMIT $3)"),
        };
        let claim = format!(
            "UPDATE jobs SET wake_at = $1 + $2 WHERE id {chosen} RETURNING id, tenant, user_id, rev, body"
        );
        let claim = sqlx::query(AssertSqlSafe(claim))
            .bind(now)
            .bind(until - now);
        let mut db = self.for_pod().write_by_index().await?;
        let rows = db.rows(claim.bind(limit)).await?;
        db.commit().await.map(|()| readable(&rows))
    }

    /// A page of the user's records, and how many there are in all.
    pub async fn job_runs(
        &self,
        tenant: &Tenant,
        user_id: &str,
        filter: &JobRunFilter<'_>,
    ) -> Result<(Vec<JobRun>, i64)> {
        let matching = "FROM job_runs WHERE tenant = $1 AND user_id = $2 AND $3 IN ('', job) AND $4 IN ('', status)";
        let query = |sql: String| -> Statement<'_> {
            let query = sqlx::query(AssertSqlSafe(sql))
                .bind(tenant.as_str())
                .bind(user_id);
            query
                .bind(filter.job.unwrap_or_default())
                .bind(filter.status.map_or("", <&str>::from))
        };
        let order = if filter.oldest_first { "ASC" } else { "DESC" };
        let page = query(format!(
            "SELECT record {matching} ORDER BY id {order} LIMIT $5 OFFSET $6"
        ));
        let mut db = self.for_reading(tenant).snapshot().await?;
        let rows = db.rows(page.bind(filter.limit).bind(filter.offset)).await?;
        let total = db
            .only_row(query(format!("SELECT COUNT(*) {matching}")))
            .await?;
        let runs: Result<_> = rows.iter().map(|row| row.json("record")).collect();
        Ok((runs?, total.try_get(0)?))
    }
}

fn update(job: &Job) -> Statement<'_> {
    sqlx::query("UPDATE jobs SET rev = rev + 1, body = $3, wake_at = $4, open_run = $5 WHERE id = $1 AND rev = $2")
        .bind(&job.id)
        .bind(job.rev)
        .bind(to_json(job))
        .bind(job.wake_at())
        .bind(job.open_run().map(|it| it.run_id.clone()))
}

async fn add_run(db: &mut Connection, job: &Job, run: &JobRun) -> Result<()> {
    let of_user = |sql: &'static str| -> Statement<'_> {
        sqlx::query(sql)
            .bind(job.tenant.as_str())
            .bind(&job.user_id)
    };
    let insert = of_user(
        "INSERT INTO job_runs (tenant, user_id, job, status, at, record) VALUES ($1, $2, $3, $4, $5, $6)",
    );
    let insert = insert.bind(&job.id).bind(<&str>::from(run.status));
    db.execute(insert.bind(run.ts).bind(to_json(run))).await?;
    let trim = of_user(
        "DELETE FROM job_runs WHERE tenant = $1 AND user_id = $2 AND id <= (
            SELECT id FROM job_runs WHERE tenant = $1 AND user_id = $2 ORDER BY id DESC LIMIT 1 OFFSET $3)",
    );
    db.execute(trim.bind(RUNS_KEPT_FOR_A_USER)).await.map(drop)
}

async fn add_audit(db: &mut Connection, record: &AuditRecord) -> Result<()> {
    for insert in Vec::from_iter(audit::inserts(record)) {
        db.execute(insert.into_statement(&[])).await?;
    }
    Ok(())
}

fn job_from(row: &AnyRow) -> Result<Job> {
    Ok(Job {
        id: row.try_get("id")?,
        tenant: Tenant::new(row.try_get("tenant")?),
        user_id: row.try_get("user_id")?,
        rev: row.try_get("rev")?,
        ..row.json("body")?
    })
}

/// A job that is damaged, or of a newer release, must not stop the others.
fn readable(rows: &[AnyRow]) -> Vec<Job> {
    let report = |error: &StoreError| tracing::error!("a job is left out: {error}");
    Vec::from_iter(
        rows.iter()
            .filter_map(|row| job_from(row).inspect_err(report).ok()),
    )
}
