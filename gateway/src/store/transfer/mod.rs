//! Whole sessions, as they leave the store and enter it.

mod archive;
mod restore;

pub use archive::{AttachmentRecord, Dump, EntryRecord, Record, SessionRecord};
pub use restore::{Restore, RestoreError};
