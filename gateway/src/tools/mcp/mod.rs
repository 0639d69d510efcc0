//! Tools of MCP servers. A pod keeps one connection for each server and tenant.

mod connection;
mod listing;
mod result;
mod schema;
mod subscription;

use std::sync::Arc;
use std::time::{Duration, Instant};

use claw_config::{McpAsk, McpServer};
use connection::Connection;
use hashlink::LruCache;
use listing::Effect;
pub use listing::McpTool;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use super::context::is_granted;
use super::definition::Outcome;
use crate::domain::Tenant;
use crate::store::{Store, StoreError};

const CONNECTION_TIMEOUT_MS: u32 = 30_000;
const REQUEST_TIMEOUT_MS: u32 = 60_000;
/// With more tenants than this, the least recently used connection is closed.
const MAX_TENANTS: usize = 64;
const RELIST_AFTER: Duration = Duration::from_secs(300);
/// A list is valid for at least this long, so that the rounds of a quick turn share one.
const MIN_VALIDITY: Duration = Duration::from_secs(1);
/// After a listing fails, the next try waits this many times as long as the failed one took, so
/// that a hung server delays few turns.
const RETRY_DELAY_FACTOR: u32 = 10;

pub struct Server {
    pub name: String,
    pub prefix: String,
    settings: McpServer,
    /// A hash of the settings that identify the server.
    fingerprint: String,
    store: Arc<Store>,
    states: Mutex<LruCache<Tenant, SharedState>>,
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

/// The lock is held while connecting, so that concurrent turns start only one process.
type SharedState = Arc<tokio::sync::Mutex<State>>;

/// One tenant's connection to a server.
#[derive(Default)]
struct State {
    connection: Option<Arc<Connection>>,
    tools: Vec<Arc<McpTool>>,
    relist_at: Option<Instant>,
    /// The last failure, kept so that it is logged once and not at every turn.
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
            states: LruCache::new(MAX_TENANTS).into(),
        }
    }

    pub fn serves(&self, tenant: &Tenant) -> bool {
        is_granted(tenant, self.settings.tenants.as_deref())
    }

    pub fn asks_before(&self, tool: &McpTool) -> bool {
        match self.settings.ask.unwrap_or_default() {
            McpAsk::Off => false,
            McpAsk::Destructive => tool.effect.is_none_or(|it| it == Effect::Destroys),
            McpAsk::Writes => tool.effect != Some(Effect::Reads),
            McpAsk::Always => true,
        }
    }

    pub async fn stored(&self, tenant: &Tenant) -> Result<Discovery, StoreError> {
        Ok(match self.store.mcp_listing(tenant, &self.name).await? {
            None => Discovery::NotYet,
            Some((fingerprint, _)) if fingerprint != self.fingerprint => Discovery::Stale,
            Some((_, tools)) => Discovery::Listed(self.filtered(tools)),
        })
    }

    /// An unreachable server keeps its last known tools, so that the prompt stays the same.
    pub async fn tools(&self, tenant: &Tenant) -> Vec<Arc<McpTool>> {
        let mut state = self.state_of(tenant).lock_owned().await;
        let began = Instant::now();
        let has_changed = state.connection.as_ref().is_some_and(|it| it.has_changed());
        if (has_changed || state.relist_at.is_none_or(|at| at <= began))
            && self.refresh(tenant, &mut state).await.is_err()
        {
            let delay = (began.elapsed() * RETRY_DELAY_FACTOR).min(RELIST_AFTER);
            state.relist_at = Some(Instant::now() + delay);
            if let Ok(Discovery::Listed(tools)) = self.stored(tenant).await {
                state.tools = tools;
            }
        }
        state.tools.clone()
    }

    /// A call is never retried, because it may have taken effect.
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
        let limit = self.request_limit();
        let calling = timeout(limit, connection.call(&tool.own_name, arguments));
        calling.await.unwrap_or_else(|_| {
            Err(format!(
                "The call timed out after {limit:?} and was cancelled. It may have taken effect."
            ))
        })
    }

    async fn connection(&self, tenant: &Tenant) -> Result<Arc<Connection>, ()> {
        let state = self.state_of(tenant);
        let kept = state.lock().await.connection.clone();
        if let Some(connection) = kept
            && connection.is_alive().await
        {
            return Ok(connection);
        }
        self.refresh(tenant, &mut *state.lock().await).await
    }

    /// Connects if necessary, and lists the tools. Only the log gets a failure's cause.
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
        let late = |_| Err(format!("it did not answer within {limit:?}"));
        let listed = timeout(limit, listing).await.unwrap_or_else(late);
        let (listed, connection) = listed.map_err(|why: String| {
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
        let validity = listed.validity.unwrap_or(RELIST_AFTER);
        let validity = validity.clamp(MIN_VALIDITY, RELIST_AFTER);
        state.relist_at = storing.await.ok().map(|()| Instant::now() + validity);
        state.tools = self.filtered(tools);
        Ok(connection)
    }

    fn filtered(&self, mut tools: Vec<Arc<McpTool>>) -> Vec<Arc<McpTool>> {
        tools.retain(|tool| self.settings.tool_filter.passes(&tool.own_name));
        tools
    }

    fn state_of(&self, tenant: &Tenant) -> SharedState {
        let mut states = self.states.lock();
        let state = states.remove(tenant).unwrap_or_default();
        states.insert(tenant.clone(), state.clone());
        state
    }

    pub fn request_limit(&self) -> Duration {
        millis(self.settings.request_timeout_ms, REQUEST_TIMEOUT_MS)
    }

    fn connection_limit(&self) -> Duration {
        millis(self.settings.connection_timeout_ms, CONNECTION_TIMEOUT_MS)
    }
}

fn millis(set: Option<u32>, default: u32) -> Duration {
    Duration::from_millis(set.unwrap_or(default).into())
}
