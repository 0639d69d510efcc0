//! Tools of MCP servers. A pod keeps one connection for each server and tenant.

mod connection;
mod listing;
mod result;
mod schema;
mod subscription;

use std::sync::Arc;
use std::time::{Duration, Instant};

use claw_config::McpServer;
use connection::Connection;
pub use listing::McpTool;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use super::{Outcome, is_granted};
use crate::store::{Store, StoreError, Tenant};

const CONNECTION_TIMEOUT_MS: u32 = 30_000;
const REQUEST_TIMEOUT_MS: u32 = 60_000;
/// Past this, the tenant that has gone longest without the server loses its connection.
const MAX_TENANTS: usize = 64;
const RELIST_AFTER: Duration = Duration::from_secs(300);
/// However short a time a server gives its list, the rounds of a quick turn share one.
const MIN_VALIDITY: Duration = Duration::from_secs(1);
/// A failed listing rests this many times as long as it took, so a hung server delays few turns.
const REST_FACTOR: u32 = 10;

pub struct Server {
    pub name: String,
    pub prefix: String,
    settings: McpServer,
    /// Changes with the settings that say which server this is.
    fingerprint: String,
    store: Arc<Store>,
    /// The most recently used is last.
    links: Mutex<Vec<Arc<Link>>>,
}

/// What the store knows of a server's tools.
pub enum Discovery {
    NotYet,
    /// They were listed under other settings.
    Stale,
    Listed(Vec<Arc<McpTool>>),
}

impl Discovery {
    pub fn tools(&self) -> Vec<Arc<McpTool>> {
        match self {
            Self::Listed(tools) => tools.clone(),
            Self::NotYet | Self::Stale => Vec::new(),
        }
    }
}

/// One tenant's side of a server.
struct Link {
    tenant: Tenant,
    /// Held while connecting, so that many turns at once start one process.
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    connection: Option<Arc<Connection>>,
    tools: Vec<Arc<McpTool>>,
    relist_at: Option<Instant>,
    /// Logged once, not at every turn.
    failure: Option<String>,
}

impl Server {
    pub fn new(name: &str, prefix: String, settings: McpServer, store: Arc<Store>) -> Self {
        let local = json!([settings.command, settings.args, settings.env, settings.cwd]);
        let identity = json!([local, settings.url, settings.headers]).to_string();
        Self {
            name: name.to_owned(),
            prefix,
            settings,
            fingerprint: format!("{:016x}", xxh3_64(identity.as_bytes())),
            store,
            links: Mutex::default(),
        }
    }

    pub fn serves(&self, tenant: &Tenant) -> bool {
        is_granted(tenant, self.settings.tenants.as_deref())
    }

    pub async fn stored(&self, tenant: &Tenant) -> Result<Discovery, StoreError> {
        Ok(match self.store.mcp_listing(tenant, &self.name).await? {
            None => Discovery::NotYet,
            Some((fingerprint, _)) if fingerprint != self.fingerprint => Discovery::Stale,
            Some((_, tools)) => Discovery::Listed(self.filtered(tools)),
        })
    }

    /// A server that is away keeps its last known tools, so that the prompt stays the same.
    pub async fn tools(&self, tenant: &Tenant) -> Vec<Arc<McpTool>> {
        let link = self.link(tenant);
        let mut state = link.state.lock().await;
        let began = Instant::now();
        let has_changed = state.connection.as_ref().is_some_and(|it| it.has_changed());
        if (has_changed || state.relist_at.is_none_or(|at| at <= began))
            && self.refresh(tenant, &mut state).await.is_err()
        {
            let rest = (began.elapsed() * REST_FACTOR).min(RELIST_AFTER);
            state.relist_at = Some(Instant::now() + rest);
            if let Ok(Discovery::Listed(tools)) = self.stored(tenant).await {
                state.tools = tools;
            }
        }
        state.tools.clone()
    }

    /// A call is sent once, whatever becomes of it.
    pub async fn call(
        &self,
        tenant: &Tenant,
        tool: &McpTool,
        arguments: Map<String, Value>,
    ) -> Outcome {
        let connection = timeout(self.connection_limit(), self.connection(tenant)).await;
        let Ok(Ok(connection)) = connection else {
            return Err(format!(
                "The MCP server {:?} cannot be reached, so nothing was done.",
                self.name
            ));
        };
        let limit = millis(self.settings.request_timeout_ms, REQUEST_TIMEOUT_MS);
        let calling = timeout(limit, connection.call(&tool.own_name, arguments));
        calling.await.unwrap_or_else(|_| {
            Err(format!(
                "The call timed out after {limit:?} and was cancelled. It may have taken effect."
            ))
        })
    }

    async fn connection(&self, tenant: &Tenant) -> Result<Arc<Connection>, ()> {
        let link = self.link(tenant);
        let kept = link.state.lock().await.connection.clone();
        if let Some(connection) = kept
            && connection.is_alive().await
        {
            return Ok(connection);
        }
        self.refresh(tenant, &mut *link.state.lock().await).await
    }

    /// Connects if need be, and lists the tools. Why it fails is for the operator, so it is logged.
    async fn refresh(&self, tenant: &Tenant, state: &mut State) -> Result<Arc<Connection>, ()> {
        let limit = self.connection_limit();
        let listing = async {
            let connection = match state.connection.clone() {
                Some(kept) if kept.is_alive().await => kept,
                _ => Arc::new(Connection::open(&self.settings).await?),
            };
            state.connection = Some(connection.clone());
            Ok((connection.list().await?, connection))
        };
        let (listed, connection) = timeout(limit, listing)
            .await
            .unwrap_or_else(|_| Err(format!("it did not answer within {limit:?}")))
            .map_err(|why: String| {
                let why = connection::redact(&self.settings, why);
                if state.failure.replace(why.clone()).as_ref() != Some(&why) {
                    tracing::warn!(server = self.name, "an MCP server cannot be used: {why}");
                }
            })?;
        state.failure = None;
        let tools = listing::convert(&self.prefix, &listed.tools);
        let storing = self
            .store
            .put_mcp_listing(tenant, &self.name, &self.fingerprint, &tools);
        let validity = listed
            .validity
            .map_or(RELIST_AFTER, |it| it.clamp(MIN_VALIDITY, RELIST_AFTER));
        state.relist_at = storing.await.ok().map(|()| Instant::now() + validity);
        state.tools = self.filtered(tools);
        Ok(connection)
    }

    fn filtered(&self, mut tools: Vec<Arc<McpTool>>) -> Vec<Arc<McpTool>> {
        tools.retain(|tool| self.settings.tool_filter.passes(&tool.own_name));
        tools
    }

    fn link(&self, tenant: &Tenant) -> Arc<Link> {
        let mut links = self.links.lock();
        let link = match links.iter().position(|link| link.tenant == *tenant) {
            Some(position) => links.remove(position),
            None => Arc::new(Link {
                tenant: tenant.clone(),
                state: tokio::sync::Mutex::default(),
            }),
        };
        if links.len() == MAX_TENANTS {
            links.remove(0);
        }
        links.push(link.clone());
        link
    }

    fn connection_limit(&self) -> Duration {
        millis(self.settings.connection_timeout_ms, CONNECTION_TIMEOUT_MS)
    }
}

fn millis(set: Option<u32>, default: u32) -> Duration {
    Duration::from_millis(set.unwrap_or(default).into())
}
