//! What is stored for a tenant apart from its sessions.

pub mod accounts;
pub mod audit;
pub mod budgets;
pub mod conversations;
mod erasure;
mod exec_rules;
mod mcp_listings;
pub mod moving;
mod own_data;
mod personal_tokens;
pub mod sign_ins;
mod standing_approvals;
pub mod storage;
mod tables;
pub mod usage;
pub mod user_changes;
pub mod user_list;
mod users;
