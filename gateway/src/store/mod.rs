//! The only SQL. Each statement is written once and runs on both Postgres and SQLite, except where
//! it uses their full-text indexes, checks a tenant's limits, or has to steer a planner.
//!
//! A session is found only by tenant and key, and changed only by [`Store::commit`].

mod access;
mod database;
mod error;
mod files;
mod handle;
mod jobs;
mod open;
mod overview;
mod pods;
mod prune;
mod runs;
mod search;
mod sessions;
mod slack;
mod tenants;
#[cfg(test)]
mod tests;
mod transcript;
mod transfer;
mod workspaces;

pub use error::{Result, StoreError};
pub use files::{CHUNK_BYTES, Content as BlobContent, NewBlob, Owner, StoredFile, WorkspaceWrite};
pub use handle::Store;
pub use jobs::JobRunFilter;
pub use open::OpenError;
pub use overview::{ListedTenant, ModelDay, OpenRun, TenantSpend, UsageRow};
pub use pods::LivePod;
pub use search::{Due, Hit, Passage};
pub use sessions::{COMMIT_RETENTION_MS, Committed, Followed, INPUT_PREVIEW_CHARS, SessionFilter};
pub use tenants::accounts::{AccountKey, StoredAccount};
pub use tenants::conversations::Place;
pub use tenants::user_list::{ListedUser, UserFilter};
pub use tenants::{audit::StoredAuditRecord, usage::DailyUsage};
pub use tenants::{moving::Moved, sign_ins::SignIn, user_changes::Blocks};
pub use transcript::{Context, DraftPiece, ShownRow};
pub use transfer::{
    AttachmentRecord, Dump, EntryRecord, FileRecord, Placed, Record, Restore, RestoreError,
    SessionRecord,
};
pub use workspaces::{ListedFile, PromptListing, WorkspaceFile, WorkspaceTotals, end_of_folder};
