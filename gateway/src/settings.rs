//! The settings as one validated snapshot. A run keeps the snapshot that it began with.

use std::sync::Arc;

use claw_config::{Agent, Config, TenantLimits};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::agent::Agents;
use crate::auth::Credentials;
use crate::domain::Tenant;
use crate::metrics::METRICS;
use crate::model::Models;
use crate::shares::Memory;
use crate::tools::accounts::EncryptionKeys;
use crate::tools::{Resources, Tools};
use crate::workspace::{Workspace, Workspaces};

// These apply to every tenant with no limit of its own, except the shared secret's.
const DEFAULT_CONCURRENT_RUNS: u32 = 100;
const DEFAULT_CONNECTIONS: u32 = 2000;
const DEFAULT_STORAGE_BYTES: u64 = 2 << 30;

pub struct Settings {
    pub config: Config,
    pub agents: Agents,
    pub credentials: Credentials,
    pub memory: Memory,
    /// `None` until users connect accounts.
    pub encryption_keys: Option<Arc<EncryptionKeys>>,
}

/// Settings that have been read and found usable.
pub struct Checked {
    pub config: Config,
    pub models: Models,
    pub credentials: Credentials,
    pub encryption_keys: Option<Arc<EncryptionKeys>>,
}

/// Replaces a pod's snapshot.
pub struct SettingsSender {
    sender: watch::Sender<Arc<Settings>>,
    /// Why the newest settings are not the ones in use.
    refusal: Mutex<Option<String>>,
}

impl SettingsSender {
    pub fn new(first: Checked, resources: Arc<Resources>, memory: Memory) -> Self {
        Self {
            sender: watch::Sender::new(Settings::new(first, resources, memory, None)),
            refusal: Mutex::default(),
        }
    }

    pub fn watch(&self) -> SettingsWatch {
        SettingsWatch(self.sender.subscribe())
    }

    pub fn replace(&self, checked: Checked) {
        let old = self.watch().current();
        let tools = &old.agents.tools;
        self.sender.send_replace(Settings::new(
            checked,
            tools.resources.clone(),
            old.memory,
            Some(tools),
        ));
        self.refusal.lock().take();
        METRICS.settings_refused.set(0);
        METRICS
            .settings_changes
            .with_label_values(&["applied"])
            .inc();
    }

    /// Logs and counts a reason once.
    pub fn refuse(&self, why: String) {
        if self.refusal.lock().replace(why.clone()).as_ref() != Some(&why) {
            tracing::error!("the new settings cannot be used, so the last good ones stay: {why}");
            METRICS.settings_refused.set(1);
            METRICS
                .settings_changes
                .with_label_values(&["refused"])
                .inc();
        }
    }

    pub fn refusal(&self) -> Option<String> {
        self.refusal.lock().clone()
    }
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
    fn new(
        checked: Checked,
        resources: Arc<Resources>,
        memory: Memory,
        previous: Option<&Tools>,
    ) -> Arc<Self> {
        let Checked {
            config,
            models,
            credentials,
            encryption_keys,
        } = checked;
        let tools = Tools::new(&config, resources, encryption_keys.as_ref(), previous);
        Arc::new(Self {
            agents: Agents::new(&config, models, tools),
            config,
            credentials,
            memory,
            encryption_keys,
        })
    }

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
