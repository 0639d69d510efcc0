//! The cluster that the caller named, driven by kubectl and helm as a user would.

mod commands;
mod namespace;
pub mod network;
mod operator;

pub use commands::*;
pub use namespace::Namespace;
pub use operator::Operator;
