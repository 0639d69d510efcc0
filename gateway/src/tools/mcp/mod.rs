//! Tools of MCP servers. A pod keeps one connection for each server and tenant, or for each
//! user where they have accounts of their own.

mod access;
pub mod accounts;
mod bearer;
mod connection;
mod link;
mod listing;
mod redaction;
mod result;
mod schema;
mod server;
mod subscription;

pub use listing::McpTool;
pub use server::{Discovery, Server, WHERE_TO_CONNECT, check_server};
