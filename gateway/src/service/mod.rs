//! The use cases, which every way in calls. Each checks the caller's permission first. One that
//! changes a session hands a command from [`crate::domain::commands`] to the [`crate::writer`].

mod abort;
mod admission;
mod blobs;
mod branches;
mod budgets;
mod chat;
mod compaction;
mod files;
mod following;
mod handle;
mod history;
mod keys;
mod listing;
mod log_in;
mod records;
mod rendering;
mod reports;
mod sessions;
mod tools;

pub use blobs::check_file_size;
pub use compaction::Compacted;
pub use files::UploadRoute;
pub use handle::Service;
pub use history::{HistoryPage, INPUT_PREVIEW_CHARS, PageStart};
pub use listing::{Hit, SessionFilter};
