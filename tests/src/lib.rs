//! What the black-box tests run on: real processes, and a scripted model.

mod port;
pub mod postgres;
mod process;
mod scratch;
mod wait;

pub use port::Port;
pub use process::Process;
pub use scratch::scratch_dir;
pub use wait::{PATIENCE, eventually, patiently};

/// A lower-case name that no other test uses, for a session, a key or a database.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::new_v4().simple())
}
