//! The settings as one validated snapshot. A run keeps the snapshot that it began with.

use std::sync::Arc;

use crate::workspace::{Workspace, Workspaces};
use claw_config::{Agent, Config, TenantLimits};
use tokio::sync::watch;

use crate::agent::Agents;
use crate::auth::Credentials;
use crate::domain::Tenant;
use crate::shares::Memory;

// These apply to every tenant with no limit of its own, except the shared secret's.
const DEFAULT_CONCURRENT_RUNS: u32 = 100;
const DEFAULT_CONNECTIONS: u32 = 2000;
const DEFAULT_STORAGE_BYTES: u64 = 2 << 30;

pub struct Settings {
    pub config: Config,
    pub agents: Agents,
    pub credentials: Credentials,
    pub memory: Memory,
}

/// Gives the newest snapshot.
#[derive(Clone)]
pub struct SettingsWatch(pub watch::Receiver<Arc<Settings>>);

impl SettingsWatch {
    pub fn current(&self) -> Arc<Settings> {
        self.0.borrow().clone()
    }
}

impl Settings {
    pub fn workspace(
        &self,
        workspaces: &Arc<Workspaces>,
        tenant: &Tenant,
        agent: &Agent,
    ) -> Workspace {
        Workspace::new(
            workspaces.clone(),
            tenant,
            agent,
            self.limits_of(tenant).max_storage_bytes,
        )
    }

    pub fn limits_of(&self, tenant: &Tenant) -> TenantLimits {
        let mut limits = self.config.tenants.limits_of(tenant.as_str());
        if !tenant.is_default() {
            limits
                .max_concurrent_runs
                .get_or_insert(DEFAULT_CONCURRENT_RUNS);
            limits.max_connections.get_or_insert(DEFAULT_CONNECTIONS);
            limits
                .max_storage_bytes
                .get_or_insert(DEFAULT_STORAGE_BYTES);
        }
        limits
    }
}
