//! What is stored for a tenant apart from its sessions.

pub mod audit;
mod mcp_listings;
pub mod storage;
pub mod usage;
