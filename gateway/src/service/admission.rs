//! How many connections and subscriptions a pod takes, and how many of them from one tenant.

use nix::sys::resource::{Resource, getrlimit};

use crate::domain::{Limit, Result, Tenant};
use crate::settings::Settings;
use crate::shares::{Counted, Quota};

/// An idle connection takes about a quarter of this.
const MEMORY_PER_CONNECTION: usize = 32 * 1024;
/// A subscription takes under 1 kB, or 8 kB if it needs one of its own on NATS.
const MEMORY_PER_SUBSCRIPTION: usize = 16 * 1024;

pub(super) struct Admission {
    connections: Quota,
    subscriptions: Quota,
    max_subscriptions: usize,
}

impl Admission {
    pub fn new(settings: &Settings) -> Self {
        let max_subscriptions = settings.memory.part(MEMORY_PER_SUBSCRIPTION);
        Self {
            connections: Quota::new(Limit::MaxConnections, max_connections(settings)),
            subscriptions: Quota::new(Limit::Subscriptions, max_subscriptions),
            max_subscriptions,
        }
    }

    pub fn connection(&self, settings: &Settings, tenant: &Tenant) -> Result<Counted> {
        let share = settings.limits_of(tenant).max_connections;
        let share = share.map_or(usize::MAX, |it| it as usize);
        Ok(self.connections.take(tenant, share)?)
    }

    pub fn subscription(&self, tenant: &Tenant) -> Result<Counted> {
        let share = self.max_subscriptions / if tenant.is_default() { 2 } else { 4 };
        Ok(self.subscriptions.take(tenant, share)?)
    }
}

/// A quarter of the open files is left for the database, models, tools and handshakes.
fn max_connections(settings: &Settings) -> usize {
    let limits = &settings.config.gateway.limits;
    let by_memory = match limits.max_connections {
        Some(_) => usize::MAX,
        None => settings.memory.part(MEMORY_PER_CONNECTION),
    };
    let open_files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    let by_files = usize::try_from(open_files / 4 * 3).unwrap_or(usize::MAX);
    let fitting = limits.max_connections().min(by_memory).min(by_files);
    if limits.max_connections.is_some() && fitting < limits.max_connections() {
        tracing::warn!(
            "gateway.limits.maxConnections is lowered to {fitting}, because the process may open only {open_files} files"
        );
    }
    fitting
}
