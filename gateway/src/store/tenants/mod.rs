//! What is stored for a tenant apart from its sessions.

pub mod audit;
pub mod budgets;
mod exec_rules;
mod mcp_listings;
mod standing_approvals;
pub mod storage;
pub mod usage;
mod users;
