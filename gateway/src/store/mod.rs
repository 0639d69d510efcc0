//! The only SQL. Each statement is written once and runs on both Postgres and SQLite, except where it
//! uses their full-text indexes.
//!
//! A session is found only by tenant and key, and changed only through [`Locked`].

mod archive;
mod attachments;
mod audit;
mod branches;
mod changes;
mod connection;
mod context;
mod drafts;
mod entries;
mod error;
mod grants;
mod key;
mod late_lock;
mod listing;
mod locked;
mod mcp_listings;
mod open;
mod pods;
mod pool;
mod pooler;
mod remembered;
mod restore;
mod run;
mod run_reads;
mod run_writes;
mod search;
mod search_index;
mod session;
#[cfg(test)]
mod tests;
mod uploads;
mod usage;
mod write;

use std::fs::File;
use std::sync::Arc;

pub use archive::{AttachmentRecord, Dump, EntryRecord, Record, SessionRecord};
pub use audit::AuditRecord;
pub use changes::{CHANGE_RETENTION_MS, Change, Fact, Head};
use connection::Connection;
pub use context::Context;
pub use drafts::DraftPiece;
pub use entries::{Found, ShownRow};
pub use error::StoreError;
pub use key::{SessionKey, Tenant};
pub use listing::SessionFilter;
pub use locked::Locked;
pub use open::OpenError;
use parking_lot::Mutex;
use pool::Pool;
use remembered::Contexts;
pub use restore::{Restore, RestoreError};
pub use run::{Assignment, Ending, ErrorKind, NewRun, Outcome, Run, RunKind, RunOptions, RunState};
pub use run_reads::SessionView;
pub use run_writes::INPUT_PREVIEW_CHARS;
pub use search::Hit;
pub use search_index::Due;
pub use session::{SendPolicy, Session};
pub use usage::{DAY_MS, Spending};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

pub struct Store {
    installation: String,
    readers: Pool,
    writers: Pool,
    backend: Backend,
    contexts: Arc<Contexts>,
    /// Ids for rows of runs, which no other pod will use.
    reserved_runs: Mutex<Vec<i64>>,
}

enum Backend {
    /// Membership has its own connection, so that a busy pool cannot cost a pod its lease.
    Postgres {
        membership: Pool,
        /// Without a cache, a statement is prepared and run in two exchanges. Only a transaction
        /// keeps a pooler from giving them to different servers.
        reads_in_transactions: bool,
        locks_late: bool,
    },
    /// The lock on this file keeps every other writer out.
    Sqlite { _lock: Option<File> },
}

impl Store {
    /// Names this database among the gateways that may share a NATS server.
    pub fn installation(&self) -> &str {
        &self.installation
    }

    fn is_postgres(&self) -> bool {
        matches!(self.backend, Backend::Postgres { .. })
    }

    async fn read(&self) -> Result<Connection> {
        self.read_on(&self.readers).await
    }

    async fn read_on(&self, pool: &Pool) -> Result<Connection> {
        let db = Connection::acquire(pool).await?;
        match self.backend {
            Backend::Postgres {
                reads_in_transactions: true,
                ..
            } => db.begin("BEGIN READ ONLY").await,
            _ => Ok(db),
        }
    }

    /// For a few rows among very many. Whenever its statistics are missing or from another moment,
    /// Postgres would read and sort the whole table, or read every dead entry of the index.
    async fn read_by_index(&self) -> Result<Connection> {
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
    async fn snapshot(&self) -> Result<Connection> {
        let begin = match self.backend {
            Backend::Postgres { .. } => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Backend::Sqlite { .. } => "BEGIN",
        };
        Connection::acquire(&self.readers).await?.begin(begin).await
    }

    async fn write(&self) -> Result<Connection> {
        self.write_on(&self.writers).await
    }

    async fn write_on(&self, pool: &Pool) -> Result<Connection> {
        let begin = match self.backend {
            // The time-out is below the lease, or a paused pod would keep a session's lock past its
            // own death. It is set per transaction, which a pooler passes on.
            Backend::Postgres { .. } => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 3000"
            }
            Backend::Sqlite { .. } => "BEGIN IMMEDIATE",
        };
        Connection::acquire(pool).await?.begin(begin).await
    }

    /// Removes what only mattered for a while. One pod calls this now and then.
    pub async fn prune(&self) -> Result<()> {
        let mut db = self.write().await?.for_bulk_work();
        changes::prune(&mut db).await?;
        drafts::prune(&mut db).await?;
        pods::prune(&mut db).await?;
        uploads::prune(&mut db).await?;
        db.commit().await
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}
