//! Files. A blob holds the bytes, once for each tenant, and uploads and messages refer to it.

pub mod blobs;
mod reading;
mod references;

pub use blobs::{Content, NewBlob};
pub use reading::{CHUNK_BYTES, StoredFile, read_whole, select_file};
pub use references::{Owner, add_reference, attach};
