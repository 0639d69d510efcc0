//! Working on the runs that are assigned to this pod.

mod attempt;
mod handle;
mod orders;
mod pace;
mod steps;
mod stream;
mod sweep;
mod tasks;
mod tool_host;
mod turn_host;
mod upkeep;

pub use handle::Worker;
