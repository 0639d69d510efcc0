//! What can go wrong with the database, and whether waiting helps.

use sqlx::error::DatabaseError;
use sqlx::postgres::PgDatabaseError;

use crate::domain::{BudgetKind, Error, Exhausted, Limit};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// The starts of Postgres's codes for a broken connection, a timed-out or read-only transaction, a
/// changed password, a conflict, a lack of resources, a lock, a shutdown and an I/O error.
const TRANSIENT_POSTGRES_CODES: [&str; 9] =
    ["08", "25P03", "25006", "28", "40", "53", "55", "57", "58"];
/// Postgres also gives this when its table of locks is full.
const OUT_OF_MEMORY: &str = "53200";
/// SQLite's codes for busy, locked, out of memory, read-only, interrupted, an I/O error, a full
/// disk, a file that cannot be opened, and a race for its lock.
const TRANSIENT_SQLITE_CODES: [u32; 9] = [5, 6, 7, 8, 9, 10, 13, 14, 15];

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// After a write, it is unknown whether the commit went through.
    #[error("the database is unavailable: {0}")]
    Unavailable(#[source] sqlx::Error),
    #[error("the database did not answer in time")]
    TimedOut,
    /// It would refuse the statement again, as for a missing grant.
    #[error("the database refused a statement: {0}")]
    Refused(#[source] sqlx::Error),
    #[error("stored data cannot be read: {0}")]
    Unreadable(String),
    #[error("label already in use")]
    LabelTaken,
    #[error("a row with that key exists: {0}")]
    Duplicate(#[source] sqlx::Error),
    /// Nothing was written, so the decision can be made again.
    #[error("another commit came first")]
    Conflict,
    /// One of the limits that hold on all pods together.
    #[error("the tenant has reached its {0}")]
    Limit(Limit),
    #[error("a budget is used up: {0:?}")]
    Budget(BudgetKind),
    /// What is stored does not allow the write.
    #[error(transparent)]
    Declined(Error),
    /// Nothing was sent to the database.
    #[error(transparent)]
    Exhausted(Exhausted),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        let code = error.as_database_error().and_then(|refusal| refusal.code());
        match code.as_deref() {
            // A lock that stayed taken, a serialization failure, a deadlock.
            Some("55P03" | "40001" | "40P01") => return Self::Conflict,
            // Raised by `refuse_over_budget`, `check_tenant_limits` and `check_storage`.
            Some("CG001")
                if let Some(Ok(kind)) =
                    error.as_database_error().map(|it| it.message().parse()) =>
            {
                return Self::Budget(kind);
            }
            Some("CG002") => return Self::Limit(Limit::MaxConcurrentRuns),
            Some("CG004") => return Self::Limit(Limit::MaxStorageBytes),
            _ => {}
        }
        match &error {
            // Both databases name the index or its columns in the message.
            sqlx::Error::Database(refusal) if refusal.is_unique_violation() => {
                match refusal.message().contains("label") {
                    true => Self::LabelTaken,
                    false => Self::Duplicate(error),
                }
            }
            sqlx::Error::Database(refusal) if !is_transient(&**refusal) => Self::Refused(error),
            sqlx::Error::ColumnDecode { .. }
            | sqlx::Error::Decode(_)
            | sqlx::Error::AnyDriverError(_)
            | sqlx::Error::RowNotFound => Self::Unreadable(error.to_string()),
            _ => Self::Unavailable(error),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    /// serde's own message can quote the text, which must reach no log.
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(format!("its JSON is wrong at column {}", error.column()))
    }
}

fn is_transient(refusal: &dyn DatabaseError) -> bool {
    let code = refusal.code().unwrap_or_default();
    if refusal.try_downcast_ref::<PgDatabaseError>().is_some() {
        return TRANSIENT_POSTGRES_CODES
            .iter()
            .any(|start| code.starts_with(start));
    }
    // The low byte of an extended code is its primary one.
    code.parse()
        .is_ok_and(|code: u32| TRANSIENT_SQLITE_CODES.contains(&(code & 0xFF)))
}

impl StoreError {
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unavailable(_) | Self::TimedOut | Self::Conflict | Self::Exhausted(_)
        )
    }

    /// Whether the database has refused a statement for what was in it. Nothing was written then.
    pub(super) fn is_refusal(&self) -> bool {
        match self {
            Self::Unavailable(cause) => {
                let code = cause.as_database_error().and_then(|it| it.code());
                code.is_some_and(|it| it == OUT_OF_MEMORY)
            }
            Self::TimedOut | Self::Unreadable(_) | Self::Exhausted(_) => false,
            _ => true,
        }
    }

    /// Of an error that is no refusal, for each request that shared the statement.
    pub(super) fn copy_for_member(&self) -> Self {
        match self {
            Self::TimedOut => Self::TimedOut,
            Self::Exhausted(cause) => Self::Exhausted(*cause),
            Self::Unavailable(cause) => {
                Self::Unavailable(std::io::Error::other(cause.to_string()).into())
            }
            other => Self::Unavailable(std::io::Error::other(other.to_string()).into()),
        }
    }

    /// What users are told. The cause can name hosts and tables, so it goes to the log only.
    pub fn summary(&self) -> &'static str {
        match self {
            Self::Unreadable(_) => "the session's stored data cannot be read",
            Self::Conflict => "the session is being changed by other requests",
            Self::Refused(_) | Self::Duplicate(_) => {
                "the database refused the request: the gateway's log says why"
            }
            _ => "the database is unavailable",
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::LabelTaken => return Self::Invalid(error.to_string()),
            StoreError::Declined(refusal) => return refusal,
            StoreError::Exhausted(cause) => return cause.into(),
            _ => {}
        }
        if error.is_transient() {
            tracing::warn!("{error}");
            return Self::Unavailable(error.summary().to_owned());
        }
        let reference = format!("{:08x}", fastrand::u32(..));
        tracing::warn!(reference, "{error}");
        Self::Failed(format!("{} (reference {reference})", error.summary()))
    }
}
