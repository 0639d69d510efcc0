//! Runs a command in a copy of its tenant's workspace, with the egress proxy as its only network.
//!
//! `runner/` has the copies and the processes. It knows neither the database nor the settings, and
//! all that crosses to it is in `runner/messages.rs`, or is the bytes of a file. `remote/` carries that
//! to a runner in another pod.

mod copy_in;
mod copy_out;
mod handle;
mod notes;
mod place;
mod proxy;
mod remote;
mod resources;
mod runner;

pub use handle::{Command, Finished, Sandbox};
pub use remote::{Pods, Server, Token};
pub use resources::Resources;
pub use runner::Limits;
