//! The store's pools and caches.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use parking_lot::Mutex;

use super::database::{Groups, Pool, Shares};
use super::transcript::ContextCache;

pub struct Store {
    pub(super) installation: String,
    pub(super) readers: Pool,
    pub(super) writers: Pool,
    pub(super) shares: Arc<Shares>,
    pub(super) groups: Option<Groups>,
    pub(super) backend: Backend,
    pub(super) contexts: ContextCache,
    /// The number of the latest change to users that this pod knows of.
    pub(super) user_changes: tokio::sync::watch::Sender<i64>,
    /// On Postgres, even a single statement may need a transaction of its own: behind a pooler, so
    /// that it is prepared and run on one server, and otherwise to set the isolation level.
    pub(super) needs_transactions: bool,
}

pub enum Backend {
    Postgres {
        /// Membership has its own connection, so that a busy pool cannot cost a pod its lease.
        membership: Pool,
        renewed: Mutex<Instant>,
    },
    Sqlite {
        /// The lock on this file keeps every other writer out.
        _lock: Option<File>,
        /// Whether the log may still hold something that has been deleted.
        has_deleted: AtomicBool,
    },
}

impl Store {
    /// Names this database among the gateways that may share a NATS server.
    pub fn installation(&self) -> &str {
        &self.installation
    }

    pub(super) fn is_postgres(&self) -> bool {
        matches!(self.backend, Backend::Postgres { .. })
    }
}
