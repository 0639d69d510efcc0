//! Whole sessions and workspace files, as they leave the store and enter it.

mod archive;
mod restore;
mod workspace_files;
mod writing;

pub use archive::{AttachmentRecord, Dump, EntryRecord, Record, SessionRecord};
pub use restore::{Restore, RestoreError};
pub use workspace_files::{FileRecord, Placed};
