//! Keeps local copies of workspaces, and runs a confined command in one.
//!
//! A copy serves one command at a time, and is touched here only while none of that command's
//! processes lives. Between commands it holds only plain files and folders. So no link can lead a
//! read or a write out of it.

mod copy;
mod folders;
mod lease;
mod ledger;
mod messages;
mod paths;
mod pool;
mod process;

pub use lease::{Lease, Runner};
pub use messages::{Change, CopyId, Limits, Network, Paths, Request};
pub use paths::resolve_paths;
