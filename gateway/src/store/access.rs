//! Getting a connection, and whose share it counts against.

use std::sync::LazyLock;
use std::time::Duration;

use sqlx::any::AnyRow;

use super::database::{Connection, Groups, Member, Outcome, Pool, Purpose, Statement, Write};
use super::handle::Backend;
use super::{Result, Store, StoreError};
use crate::domain::{Exhausted, Limit, Tenant};
use crate::shares::count_refusal;

macro_rules! by_index {
    () => {
        "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
         SET LOCAL jit = off; SET LOCAL idle_in_transaction_session_timeout = 3000"
    };
}

/// A pod renews its lease each second.
const RENEWED_WITHIN: Duration = Duration::from_millis(2500);

/// The store's connections, for one purpose.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    store: &'a Store,
    purpose: Purpose<'a>,
    readers: &'a Pool,
    writers: &'a Pool,
}

impl Store {
    pub(super) fn for_pod(&self) -> Access<'_> {
        self.access(Purpose::Pod, &self.readers, &self.writers)
    }

    pub(super) fn for_pod_on<'a>(&'a self, pool: &'a Pool) -> Access<'a> {
        self.access(Purpose::Pod, pool, pool)
    }

    /// On SQLite the readers' connections may all be taken, and an abort must not wait for a search.
    pub(super) fn for_commit<'a>(&'a self, tenant: &'a Tenant) -> Access<'a> {
        self.access(Purpose::Commit(tenant), &self.writers, &self.writers)
    }

    pub(super) fn for_reading<'a>(&'a self, tenant: &'a Tenant) -> Access<'a> {
        self.access(Purpose::Read(tenant), &self.readers, &self.writers)
    }

    /// A tenant gets one such connection at a time, so it must not ask for a second while it has one.
    pub(super) fn for_bulk<'a>(&'a self, tenant: &'a Tenant) -> Access<'a> {
        self.access(Purpose::Bulk(tenant), &self.readers, &self.writers)
    }

    /// Slack's work whose tenant is not known yet shares the connections like one tenant.
    pub(super) fn for_slack(&self) -> Access<'_> {
        static SLACK: LazyLock<Tenant> = LazyLock::new(|| Tenant::of_channel("", ""));
        self.for_commit(&SLACK)
    }

    /// Without an `asker` it is the sweep's bulk work, which is paced like a tenant's and waits behind none.
    pub(super) fn for_removal<'a>(&'a self, asker: Option<&'a Tenant>) -> Access<'a> {
        static SWEEP: LazyLock<Tenant> = LazyLock::new(|| Tenant::new(""));
        self.for_bulk(asker.unwrap_or(&SWEEP))
    }

    fn error_for_full_share(&self, cause: Exhausted) -> StoreError {
        match &self.backend {
            // In an outage every share is full, and is not the cause.
            Backend::Postgres { renewed, .. } if renewed.lock().elapsed() > RENEWED_WITHIN => {
                StoreError::TimedOut
            }
            _ => StoreError::Exhausted(cause),
        }
    }

    fn access<'a>(
        &'a self,
        purpose: Purpose<'a>,
        readers: &'a Pool,
        writers: &'a Pool,
    ) -> Access<'a> {
        Access {
            store: self,
            purpose,
            readers,
            writers,
        }
    }
}

impl Access<'_> {
    async fn acquire(self, pool: &Pool) -> Result<Connection> {
        let store = self.store;
        let may_write = store.is_postgres() || std::ptr::eq(pool, &store.writers);
        let admitted = store
            .shares
            .admit(self.purpose, may_write, pool.wait_limit)
            .await;
        let (permits, deadline) = admitted.map_err(|cause| store.error_for_full_share(cause))?;
        let is_queued = may_write && !store.is_postgres() && !matches!(self.purpose, Purpose::Pod);
        let pooled = pool.acquire(deadline).await.map_err(|error| match error {
            // Those ahead give up first, so most of a long queue's waits end here and not at the share.
            StoreError::TimedOut if is_queued => {
                count_refusal(Limit::DatabaseConnections);
                StoreError::Exhausted(Exhausted::Pod(Limit::DatabaseConnections))
            }
            error => error,
        })?;
        Ok(Connection::new(pooled, permits, pool.servers().replaced()))
    }

    /// A reader with no transaction.
    pub async fn reader(self) -> Result<Connection> {
        self.acquire(self.readers).await
    }

    /// A writer with no transaction.
    pub async fn writer(self) -> Result<Connection> {
        self.acquire(self.writers).await
    }

    pub async fn read(self) -> Result<Connection> {
        let db = self.reader().await?;
        let begin = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY";
        match self.store.needs_transactions {
            true => db.begin(begin).await,
            false => Ok(db),
        }
    }

    /// For a few rows among very many. Whenever its statistics are missing or from another moment,
    /// Postgres would read and sort the whole table, or read every dead entry of the index.
    pub async fn read_by_index(self) -> Result<Connection> {
        let db = self.reader().await?;
        match self.store.backend {
            Backend::Postgres { .. } => db.begin(concat!("BEGIN READ ONLY; ", by_index!())).await,
            Backend::Sqlite { .. } => Ok(db),
        }
    }

    /// A read of several statements that see one moment.
    pub async fn snapshot(self) -> Result<Connection> {
        let begin = match self.store.backend {
            Backend::Postgres { .. } => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Backend::Sqlite { .. } => "BEGIN",
        };
        self.reader().await?.begin(begin).await
    }

    pub async fn write(self) -> Result<Connection> {
        // The time-out is shorter than a pod's lease, so that a paused pod loses its locks before
        // its runs are taken over. It is set for each transaction, which a pooler passes on.
        self.begin_writing("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 3000").await
    }

    /// As [`Self::read_by_index`] does, for a batch of writes.
    pub async fn write_by_index(self) -> Result<Connection> {
        let begin = concat!("BEGIN ISOLATION LEVEL READ COMMITTED; ", by_index!());
        Ok(self.begin_writing(begin).await?.for_bulk_work())
    }

    async fn begin_writing(self, on_postgres: &'static str) -> Result<Connection> {
        let begin = match self.store.backend {
            Backend::Postgres { .. } => on_postgres,
            Backend::Sqlite { .. } => "BEGIN IMMEDIATE",
        };
        self.writer().await?.begin(begin).await
    }

    /// For a single statement that writes. The caller still calls `commit`.
    pub async fn write_in_one_statement(self) -> Result<Connection> {
        match self.store.is_postgres() && !self.store.needs_transactions {
            true => self.writer().await,
            false => self.write().await,
        }
    }

    pub async fn rows(self, select: Statement<'_>) -> Result<Vec<AnyRow>> {
        self.read().await?.rows(select).await
    }

    /// For a small read that every turn makes, which may share its statement with other turns'.
    pub async fn grouped_rows(self, select: Write) -> Result<Vec<AnyRow>> {
        match self.join_group(vec![select], None, false).await? {
            Outcome::Rows(rows) => Ok(rows),
            Outcome::Alone(mut writes, _turn) => {
                let rows = self.rows(writes.remove(0).into_statement(&[])).await;
                rows.inspect_err(|_| self.note_failure())
            }
        }
    }

    /// The arguments are those of a [`Member`].
    pub async fn join_group(
        self,
        writes: Vec<Write>,
        session: Option<i64>,
        counts_runs: bool,
    ) -> Result<Outcome> {
        let store = self.store;
        let Some((groups, tenant)) = self.groups() else {
            return Ok(Outcome::Alone(writes, None));
        };
        let is_for_commit = matches!(self.purpose, Purpose::Commit(_));
        if is_for_commit {
            store.shares.note_active(tenant);
        }
        let member = Member {
            tenant: tenant.clone(),
            writes,
            session,
            is_for_commit,
            counts_runs,
        };
        groups.join(member).await.map_err(|error| match error {
            StoreError::Exhausted(cause) => store.error_for_full_share(cause),
            error => error,
        })
    }

    fn groups(&self) -> Option<(&Groups, &Tenant)> {
        match self.purpose {
            Purpose::Commit(tenant) | Purpose::Read(tenant) => {
                Some((self.store.groups.as_ref()?, tenant))
            }
            _ => None,
        }
    }

    /// Keeps the tenant out of groups for a moment.
    pub fn note_failure(self) {
        if let Some((groups, tenant)) = self.groups() {
            groups.note_failure(tenant);
        }
    }

    pub async fn rows_by_index(self, select: Statement<'_>) -> Result<Vec<AnyRow>> {
        self.read_by_index().await?.rows(select).await
    }

    pub async fn row(self, select: Statement<'_>) -> Result<Option<AnyRow>> {
        self.read().await?.row(select).await
    }

    pub async fn write_all(self, writes: impl Iterator<Item = Write>) -> Result<()> {
        let mut db = self.write().await?;
        for write in writes {
            db.execute(write.into_statement(&[])).await?;
        }
        db.commit().await
    }

    pub async fn execute(self, write: Statement<'_>) -> Result<()> {
        let mut db = self.write_in_one_statement().await?;
        db.execute(write).await?;
        db.commit().await
    }
}
