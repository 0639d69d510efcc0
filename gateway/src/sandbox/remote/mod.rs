//! A runner in a pod of its own: the server there, and the gateway's use of it.
//!
//! The gateway opens every connection, so a sandbox pod needs no way out. One connection is one
//! lease, and its end stops the command.

mod calls;
mod frames;
mod handshake;
mod lease;
mod pods;
mod server;

pub use handshake::Token;
pub use lease::RemoteLease;
pub use pods::Pods;
pub use server::Server;
