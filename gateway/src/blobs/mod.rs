//! The bytes of files, for messages and workspaces alike: storing them, sending them, and reading documents.

mod document_text;
mod download;
mod handle;
mod storing;

pub use handle::Blobs;
pub use storing::{Incoming, check_file_size};
