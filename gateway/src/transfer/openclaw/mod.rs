//! Reads OpenClaw's history, from its files or from a running gateway.

mod folder;
mod message;
mod running;
mod settings;
mod transcript;
mod tree;

pub use folder::{Listings, import_files, is_index};
pub use running::import_running;
