//! The store's pools, and the kinds of connection that statements run on.

use std::fs::File;

use sqlx::any::AnyRow;

use super::Result;
use super::database::{Connection, Pool, Statement, Write};
use super::transcript::ContextCache;

pub struct Store {
    pub(super) installation: String,
    pub(super) readers: Pool,
    pub(super) writers: Pool,
    pub(super) backend: Backend,
    pub(super) contexts: ContextCache,
    /// On Postgres, even a single statement may need a transaction of its own: behind a pooler, so
    /// that it is prepared and run on one server, and otherwise to set the isolation level.
    pub(super) needs_transactions: bool,
}

pub enum Backend {
    /// Membership has its own connection, so that a busy pool cannot cost a pod its lease.
    Postgres { membership: Pool },
    /// The lock on this file keeps every other writer out.
    Sqlite { _lock: Option<File> },
}

impl Store {
    /// Names this database among the gateways that may share a NATS server.
    pub fn installation(&self) -> &str {
        &self.installation
    }

    pub(super) fn is_postgres(&self) -> bool {
        matches!(self.backend, Backend::Postgres { .. })
    }

    pub(super) async fn read(&self) -> Result<Connection> {
        self.read_on(&self.readers).await
    }

    pub(super) async fn read_on(&self, pool: &Pool) -> Result<Connection> {
        let db = Connection::acquire(pool).await?;
        let begin = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY";
        match self.needs_transactions {
            true => db.begin(begin).await,
            false => Ok(db),
        }
    }

    /// For a few rows among very many. Whenever its statistics are missing or from another moment,
    /// Postgres would read and sort the whole table, or read every dead entry of the index.
    pub(super) async fn read_by_index(&self) -> Result<Connection> {
        let db = Connection::acquire(&self.readers).await?;
        match self.backend {
            Backend::Postgres { .. } => {
                db.begin("BEGIN READ ONLY; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
                          SET LOCAL enable_sort = off; SET LOCAL jit = off;
                          SET LOCAL idle_in_transaction_session_timeout = 3000").await
            }
            Backend::Sqlite { .. } => Ok(db),
        }
    }

    /// A read of several statements that see one moment.
    pub(super) async fn snapshot(&self) -> Result<Connection> {
        let begin = match self.backend {
            Backend::Postgres { .. } => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Backend::Sqlite { .. } => "BEGIN",
        };
        Connection::acquire(&self.readers).await?.begin(begin).await
    }

    pub(super) async fn write(&self) -> Result<Connection> {
        self.write_on(&self.writers).await
    }

    pub(super) async fn write_on(&self, pool: &Pool) -> Result<Connection> {
        let begin = match self.backend {
            // The time-out is shorter than a pod's lease, so that a paused pod loses its locks before
            // its runs are taken over. It is set for each transaction, which a pooler passes on.
            Backend::Postgres { .. } => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 3000"
            }
            Backend::Sqlite { .. } => "BEGIN IMMEDIATE",
        };
        Connection::acquire(pool).await?.begin(begin).await
    }

    /// For a single statement that writes. The caller still calls `commit`.
    pub(super) async fn write_in_one_statement(&self) -> Result<Connection> {
        match self.is_postgres() && !self.needs_transactions {
            true => Connection::acquire(&self.writers).await,
            false => self.write().await,
        }
    }

    pub(super) async fn rows(&self, select: Statement<'_>) -> Result<Vec<AnyRow>> {
        self.read().await?.rows(select).await
    }

    pub(super) async fn rows_by_index(&self, select: Statement<'_>) -> Result<Vec<AnyRow>> {
        self.read_by_index().await?.rows(select).await
    }

    pub(super) async fn row(&self, select: Statement<'_>) -> Result<Option<AnyRow>> {
        self.read().await?.row(select).await
    }

    pub(super) async fn write_all(&self, writes: impl Iterator<Item = Write>) -> Result<()> {
        let mut db = self.write().await?;
        for write in writes {
            db.execute(write.into_statement(&[])).await?;
        }
        db.commit().await
    }

    pub(super) async fn execute(&self, write: Statement<'_>) -> Result<()> {
        let mut db = self.write_in_one_statement().await?;
        db.execute(write).await?;
        db.commit().await
    }
}
