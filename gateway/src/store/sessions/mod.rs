//! Loading a session, committing changes to it, and copying, removing and listing sessions.

mod approval_writes;
mod approvals;
mod commit;
mod commit_log;
mod copy;
mod guard;
mod listing;
mod load;
mod lookups;
mod prepared;
mod removal;
mod row;
mod run_writes;

pub use commit::commit_on;
pub use commit_log::{COMMIT_RETENTION_MS, Followed};
pub use listing::SessionFilter;
pub use prepared::Committed;
pub(crate) use row::{key_from, read_session, session_columns, session_from};
pub use run_writes::INPUT_PREVIEW_CHARS;
