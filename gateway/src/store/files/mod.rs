//! Files. A blob holds the bytes, once for each tenant, and uploads, messages and workspaces refer to it.

pub mod blobs;
mod reading;
mod references;
mod workspace_writes;

pub use blobs::{Content, NewBlob};
pub(super) use reading::file_columns;
pub use reading::{CHUNK_BYTES, StoredFile, read_whole, select_file};
pub use references::{Owner, add_reference, attach};
pub use workspace_writes::WorkspaceWrite;
