//! Reads across all tenants, for the gateway's admins. Each counts against the share of the admin who asks.

mod runs;
mod spend;
mod tenants;

pub use runs::OpenRun;
pub use spend::{ModelDay, TenantSpend, UsagePlace, UsageRow};
pub use tenants::ListedTenant;
