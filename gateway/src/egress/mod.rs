//! Which hosts and addresses a tool may connect to.

mod public;
mod rules;

pub use rules::Egress;
