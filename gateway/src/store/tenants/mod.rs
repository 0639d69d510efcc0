//! What is stored for a tenant apart from its sessions.

pub mod audit;
mod exec_rules;
pub mod log_in_changes;
mod mcp_listings;
mod personal_tokens;
pub mod sign_ins;
mod standing_approvals;
pub mod storage;
pub mod usage;
mod users;
