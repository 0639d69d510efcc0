//! The tools that work on the workspace, which they cannot leave.

pub mod delete;
pub mod edit;
pub mod find;
pub mod memory;
mod page;
pub mod read;
mod turn;
pub mod write;

pub use turn::TurnFiles;
