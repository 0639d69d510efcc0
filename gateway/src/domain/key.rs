//! Who a session belongs to, and what it is called.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const CHANNEL_PREFIX: &str = "slack-channel:";

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Tenant(Arc<str>);

impl Tenant {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is the tenant of the shared secret.
    pub fn is_default(&self) -> bool {
        self.as_str() == claw_config::DEFAULT_TENANT
    }

    /// The tenant of a Slack channel. Nobody can log in to it, so it holds only what the channel has seen.
    pub fn of_channel(workspace: &str, channel: &str) -> Self {
        Self::new(&format!("{CHANNEL_PREFIX}{workspace}:{channel}"))
    }

    pub fn is_channel(&self) -> bool {
        self.0.starts_with(CHANNEL_PREFIX)
    }

    pub fn channel_id(&self) -> Option<&str> {
        Some(self.0.strip_prefix(CHANNEL_PREFIX)?.rsplit_once(':')?.1)
    }

    /// Stands for the name in NATS subjects and the change log. Every release must agree on it.
    pub fn stable_hash(&self) -> u64 {
        xxh3_64(self.0.as_bytes())
    }
}

impl Default for Tenant {
    /// The tenant of the shared secret.
    fn default() -> Self {
        Self::new(claw_config::DEFAULT_TENANT)
    }
}

/// A session's identity: its tenant and its canonical key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionKey {
    pub tenant: Tenant,
    key: Arc<str>,
}

impl SessionKey {
    pub fn new(tenant: Tenant, canonical: &str) -> Self {
        Self {
            tenant,
            key: canonical.into(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.key
    }

    /// The key that a user means. One that names no agent belongs to `agent`.
    pub fn spelled(tenant: Tenant, spelling: &str, agent: &str) -> Self {
        let key = Self::new(tenant, &spelling.trim().to_lowercase());
        if key.parts().is_some() || key.as_str() == "global" {
            return key;
        }
        let qualified = format!("agent:{}:{}", agent.to_lowercase(), key.key);
        Self::new(key.tenant, &qualified)
    }

    /// What follows the agent.
    pub fn name(&self) -> &str {
        self.parts().map_or(&self.key, |(_, name)| name)
    }

    fn parts(&self) -> Option<(&str, &str)> {
        let parts = self.key.strip_prefix("agent:")?.split_once(':');
        parts.filter(|(agent, name)| !agent.is_empty() && !name.is_empty())
    }

    /// `None` for `global`, which belongs to the default agent.
    pub fn agent_id(&self) -> Option<&str> {
        Some(self.parts()?.0)
    }

    /// Chooses the session's pod, and stands for the key as [`Tenant::stable_hash`] does for a tenant.
    pub fn stable_hash(&self) -> u64 {
        xxh3_64_with_seed(self.key.as_bytes(), self.tenant.stable_hash())
    }
}
