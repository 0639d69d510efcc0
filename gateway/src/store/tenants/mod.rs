//! What is stored for a tenant apart from its sessions.

pub mod audit;
pub mod budgets;
mod erasure;
mod exec_rules;
mod mcp_listings;
pub mod moving;
mod own_data;
mod standing_approvals;
pub mod storage;
mod tables;
pub mod usage;
pub mod user_changes;
pub mod user_list;
mod users;
