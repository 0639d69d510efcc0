//! The use cases, which every way in calls. Each checks the caller's permission first. One that
//! changes a session hands a command from [`crate::domain::commands`] to the [`crate::writer`].

mod abort;
mod admission;
mod approvals;
mod branches;
mod chat;
mod compaction;
mod erasure;
mod exec_rules;
mod files;
mod following;
mod handle;
mod history;
mod keys;
mod listing;
mod log_in;
mod overview;
mod own_data;
mod records;
mod rendering;
mod reports;
mod revocation;
mod run_results;
mod sessions;
mod slack;
mod tools;
mod usage;
mod user_state;
mod users;
mod workspaces;
mod zip_stream;

pub use compaction::Compacted;
pub use exec_rules::ExecRulesFile;
pub use files::{HandedFile, UploadRoute};
pub use handle::Service;
pub use history::{HistoryPage, INPUT_PREVIEW_CHARS, PageStart};
pub use listing::{Hit, SessionFilter};
pub use overview::{AuditFilter, UsagePlace};
pub use run_results::RunResult;
pub use slack::{ReplyPart, ReplyState, RunStage};
pub use usage::Used;
pub use users::UserFilter;
pub use workspaces::FileAddress;
