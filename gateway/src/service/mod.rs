//! The use cases, which every way in calls. Each checks the caller's permission first. One that
//! changes a session hands a command from [`crate::domain::commands`] to the [`crate::writer`].

mod abort;
mod accounts;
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
mod lapse;
mod listing;
mod log_in;
mod own_data;
mod personal_tokens;
mod records;
mod refresh;
mod rendering;
mod reports;
mod revocation;
mod sessions;
mod sign_ins;
mod stored_credentials;
mod tools;
mod user_state;
mod users;
mod workspaces;
mod zip_stream;

pub use compaction::Compacted;
pub use exec_rules::ExecRulesFile;
pub use files::{HandedFile, UploadRoute};
pub use handle::Service;
pub use history::{HistoryPage, INPUT_PREVIEW_CHARS, PageStart};
pub use lapse::{Lapse, OpenLogIn};
pub use listing::{Hit, SessionFilter};
pub use users::UserFilter;
pub use workspaces::FileAddress;
