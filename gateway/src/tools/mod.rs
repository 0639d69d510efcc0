//! Tools, and the policy that says which of them a session has.

mod host;

pub use host::{BackgroundRun, Host, Job, Output};
