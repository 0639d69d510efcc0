//! Reads OpenClaw's history, from its files or from a running gateway, and its workspaces.

mod agents;
mod folder;
mod left_out;
mod message;
mod running;
mod settings;
mod transcript;
mod tree;
mod workspace;

pub use folder::{Listings, import_files, is_index};
pub use running::import_running;
