//! OpenClaw's WebSocket protocol.

mod auth_errors;
mod connect;
mod connection;
mod errors;
mod events;
mod follower;
mod frames;
#[cfg(test)]
mod fuzz;
mod handshake;
mod hello;
mod methods;
mod outbox;
mod server;
mod socket;
mod subscriptions;
mod upgrade;
mod writing;

pub use server::SocketServer;
pub use upgrade::upgrade;
