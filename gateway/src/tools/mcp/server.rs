//! One configured server: listing its tools, and calling them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::accounts::{Account, AccountState, Accounts, Unusable};
use super::bearer::Bearer;
use super::connection::{self, Connection, Listed};
use super::link::{Access, Link, LinkKey, State};
use super::listing::{self, Effect, McpTool};
use claw_config::{McpAsk, McpServer};
use hashlink::LruCache;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use crate::domain::Tenant;
use crate::store::{Store, StoreError};
use crate::tools::context::is_granted;
use crate::tools::definition::Outcome;

pub const WHERE_TO_CONNECT: &str = "on the chat page, under Settings, Connected accounts";
const CONNECTION_TIMEOUT_MS: u32 = 30_000;
const REQUEST_TIMEOUT_MS: u32 = 60_000;
/// With more tenants than this, the least recently used connection is closed.
const MAX_TENANTS: usize = 64;
/// The same for a server with accounts, whose connections start no process.
const MAX_USERS: usize = 256;
/// A longer list of one user's tools is not stored.
const MAX_STORED_LIST_BYTES: usize = 1 << 20;
const RELIST_AFTER: Duration = Duration::from_secs(300);
/// A list is valid for at least this long, so that the rounds of a quick turn share one.
const MIN_VALIDITY: Duration = Duration::from_secs(1);
/// After a listing fails, the next try waits this many times as long as the failed one took, so
/// that a hung server delays few turns.
const RETRY_DELAY_FACTOR: u32 = 10;

pub struct Server {
    pub name: String,
    pub prefix: String,
    pub settings: McpServer,
    /// A hash of the settings that identify the server.
    fingerprint: String,
    store: Arc<Store>,
    pub accounts: Option<Arc<Accounts>>,
    /// By tenant, and by user where there are accounts.
    pub(super) links: Mutex<LruCache<LinkKey, Arc<Link>>>,
}

/// What the store knows of a server's tools.
pub enum Discovery {
    NotYet,
    /// They were listed under other settings.
    Stale,
    /// The user has to connect their account first.
    NeedsAccount,
    Listed(Vec<Arc<McpTool>>),
}

impl Discovery {
    pub fn tools(&self) -> Vec<Arc<McpTool>> {
        match self {
            Self::Listed(tools) => tools.clone(),
            Self::NotYet | Self::Stale | Self::NeedsAccount => Vec::new(),
        }
    }
}

impl Server {
    pub fn new(
        name: &str,
        prefix: String,
        settings: McpServer,
        accounts: Option<Accounts>,
        store: Arc<Store>,
    ) -> Self {
        let local = json!([settings.command, settings.args, settings.env, settings.cwd]);
        let identity = json!([local, settings.url, settings.headers]).to_string();
        Self {
            name: name.to_owned(),
            prefix,
            settings,
            fingerprint: format!("{:016x}", xxh3_64(identity.as_bytes())),
            store,
            links: LruCache::new(if accounts.is_some() {
                MAX_USERS
            } else {
                MAX_TENANTS
            })
            .into(),
            accounts: accounts.map(Arc::new),
        }
    }

    /// `user` is the one whose connected accounts may be used.
    pub fn serves(&self, tenant: &Tenant, user: Option<&str>) -> bool {
        is_granted(tenant, self.settings.tenants.as_deref())
            && (self.accounts.is_none() || user.is_some())
    }

    pub fn asks_before(&self, tool: &McpTool) -> bool {
        match self.settings.ask.unwrap_or_default() {
            McpAsk::Off => false,
            McpAsk::Destructive => tool.effect.is_none_or(|it| it == Effect::Destroys),
            McpAsk::Writes => tool.effect != Some(Effect::Reads),
            McpAsk::Always => true,
        }
    }

    pub async fn stored(
        &self,
        tenant: &Tenant,
        user: Option<&str>,
    ) -> Result<Discovery, StoreError> {
        match self.account(tenant, user).await? {
            Ok(account) => self.stored_for(tenant, account.as_ref()).await,
            Err(_) => Ok(Discovery::NeedsAccount),
        }
    }

    /// An unreachable server keeps its last known tools, so that the prompt stays the same.
    pub async fn tools(&self, tenant: &Tenant, user: Option<&str>) -> Discovery {
        let mut access = match self.access(tenant, user).await {
            Ok(access) => access,
            Err(Unusable::Account(_)) => return Discovery::NeedsAccount,
            Err(Unusable::Unavailable) => return Discovery::NotYet,
        };
        let link = access.link.clone();
        let mut state = link.state.lock().await;
        let began = Instant::now();
        let has_changed = state.connection.as_ref().is_some_and(|it| it.has_changed());
        if (has_changed || state.relist_at.is_none_or(|at| at <= began))
            && let Err(why) = self.refresh(&mut access, &mut state).await
        {
            if let Unusable::Account(_) = why {
                return Discovery::NeedsAccount;
            }
            let delay = (began.elapsed() * RETRY_DELAY_FACTOR).min(RELIST_AFTER);
            state.relist_at = Some(Instant::now() + delay);
            if let Ok(Discovery::Listed(tools)) =
                self.stored_for(tenant, access.account.as_ref()).await
            {
                state.tools = tools;
            }
        }
        Discovery::Listed(state.tools.clone())
    }

    /// A call may have taken effect, so it is sent again only after the server has refused its token.
    pub async fn call(
        &self,
        tenant: &Tenant,
        user: Option<&str>,
        tool: &McpTool,
        arguments: Map<String, Value>,
    ) -> Outcome {
        let refusal = |why| self.refusal(why);
        let mut access = self.access(tenant, user).await.map_err(refusal)?;
        let mut is_renewed = false;
        loop {
            let connection = timeout(self.connection_limit(), self.connection(&mut access)).await;
            let connection = connection
                .unwrap_or(Err(Unusable::Unavailable))
                .map_err(refusal)?;
            let limit = self.request_limit();
            let calling = timeout(limit, connection.call(&tool.own_name, arguments.clone()));
            let (outcome, challenge) = calling.await.map_err(|_| {
                format!("The call timed out after {limit:?} and was cancelled. It may have taken effect.")
            })?;
            let Some(challenge) = challenge.filter(|_| access.account.is_some()) else {
                let bearer = &access.link.bearer;
                return outcome
                    .map(|it| bearer.redact(it))
                    .map_err(|it| bearer.redact(it));
            };
            self.meet(challenge, &mut access, &mut is_renewed)
                .await
                .map_err(refusal)?;
        }
    }

    /// Closes the user's connection on this pod.
    pub fn forget(&self, tenant: &Tenant, user: Option<&str>) {
        self.links.lock().remove(&self.link_key(tenant, user));
    }

    /// Closes every user's connection on this pod. Each is made again when it is next needed.
    pub fn forget_accounts(&self) {
        if self.accounts.is_some() {
            self.links.lock().clear();
        }
    }

    fn refusal(&self, why: Unusable) -> String {
        let name = &self.name;
        let cause = match why {
            Unusable::Unavailable => {
                return format!("The MCP server {name:?} cannot be reached, so nothing was done.");
            }
            Unusable::Account(AccountState::NeedsScope) => {
                "needs more access to the user's account for this"
            }
            Unusable::Account(AccountState::Expired) => "no longer accepts the user's sign-in",
            Unusable::Account(_) => "is not connected to the user's account",
        };
        format!(
            "Nothing was done: {name:?} {cause}. Ask them to connect it again, {WHERE_TO_CONNECT}."
        )
    }

    async fn connection(&self, access: &mut Access<'_>) -> Result<Arc<Connection>, Unusable> {
        self.authorize(access, false).await?;
        let link = access.link.clone();
        let kept = link.state.lock().await.connection.clone();
        if let Some(connection) = kept
            && connection.is_alive().await
        {
            return Ok(connection);
        }
        self.refresh(access, &mut *link.state.lock().await).await
    }

    /// Connects if necessary, and lists the tools. Only the log gets a failure's cause.
    async fn refresh(
        &self,
        access: &mut Access<'_>,
        state: &mut State,
    ) -> Result<Arc<Connection>, Unusable> {
        self.authorize(access, false).await?;
        let (bearer, mut is_renewed) = (access.link.bearer.clone(), false);
        let (mut listed, connection) = loop {
            bearer.take_challenge();
            let why = match self.list(&bearer, state).await {
                Ok(listed) => break listed,
                Err(why) => connection::redact(&self.settings, bearer.redact(why)),
            };
            if let Some(challenge) = bearer.take_challenge().filter(|_| access.account.is_some()) {
                self.meet(challenge, access, &mut is_renewed).await?;
                continue;
            }
            if state.failure.replace(why.clone()).as_ref() != Some(&why) {
                tracing::warn!(server = self.name, "an MCP server cannot be used: {why}");
            }
            return Err(Unusable::Unavailable);
        };
        state.failure = None;
        if access.account.is_some() {
            for tool in &mut listed.tools {
                *tool = serde_json::from_str(&bearer.redact(tool.to_string())).unwrap_or_default();
            }
        }
        let tools = listing::convert(&self.prefix, &listed.tools);
        let stored = match &access.account {
            Some(account) => {
                let json =
                    Some(json!(tools).to_string()).filter(|it| it.len() <= MAX_STORED_LIST_BYTES);
                self.store.put_account_tools(&account.row, json).await
            }
            None => {
                self.store
                    .put_mcp_listing(access.tenant, &self.name, &self.fingerprint, &tools)
                    .await
            }
        };
        let validity = listed.validity.unwrap_or(RELIST_AFTER);
        let validity = validity.clamp(MIN_VALIDITY, RELIST_AFTER);
        state.relist_at = stored.ok().map(|()| Instant::now() + validity);
        state.tools = self.filtered(tools);
        Ok(connection)
    }

    async fn list(
        &self,
        bearer: &Arc<Bearer>,
        state: &mut State,
    ) -> Result<(Listed, Arc<Connection>), String> {
        let limit = self.connection_limit();
        let listing = async {
            let connection = match state.connection.clone() {
                Some(kept) if kept.is_alive().await => kept,
                _ => Arc::new(Connection::open(&self.settings, bearer).await?),
            };
            state.connection = Some(connection.clone());
            Ok((connection.list().await?, connection))
        };
        let late = |_| Err(format!("it did not answer within {limit:?}"));
        timeout(limit, listing).await.unwrap_or_else(late)
    }

    async fn stored_for(
        &self,
        tenant: &Tenant,
        account: Option<&Account>,
    ) -> Result<Discovery, StoreError> {
        let listed = |tools| Discovery::Listed(self.filtered(tools));
        if let Some(account) = account {
            return Ok(self
                .store
                .account_tools(&account.row)
                .await?
                .map_or(Discovery::NotYet, listed));
        }
        Ok(match self.store.mcp_listing(tenant, &self.name).await? {
            None => Discovery::NotYet,
            Some((fingerprint, _)) if fingerprint != self.fingerprint => Discovery::Stale,
            Some((_, tools)) => listed(tools),
        })
    }

    fn filtered(&self, mut tools: Vec<Arc<McpTool>>) -> Vec<Arc<McpTool>> {
        tools.retain(|tool| self.settings.tool_filter.passes(&tool.own_name));
        tools
    }

    /// As how many calls one counts, so that the limit on calls also bounds the bytes of their results.
    pub fn weight(&self) -> usize {
        connection::response_bytes(&self.settings).div_ceil(connection::DEFAULT_RESPONSE_BYTES)
    }

    pub fn request_limit(&self) -> Duration {
        millis(self.settings.request_timeout_ms, REQUEST_TIMEOUT_MS)
    }

    pub(super) fn connection_limit(&self) -> Duration {
        millis(self.settings.connection_timeout_ms, CONNECTION_TIMEOUT_MS)
    }
}

/// Connects and counts the tools. A server with accounts must ask for a token, and gives `None`.
pub async fn check_server(settings: &McpServer) -> Result<Option<usize>, String> {
    let (bearer, limit) = (
        Arc::<Bearer>::default(),
        millis(settings.connection_timeout_ms, CONNECTION_TIMEOUT_MS),
    );
    let listing = async { Connection::open(settings, &bearer).await?.list().await };
    match timeout(limit, listing).await {
        Ok(Ok(listed)) => Ok(Some(listed.tools.len())),
        Ok(Err(_)) if settings.auth.is_some() && bearer.take_challenge().is_some() => Ok(None),
        Ok(Err(why)) => Err(connection::redact(settings, why)),
        Err(_) => Err(format!("it did not answer within {limit:?}")),
    }
}

fn millis(set: Option<u32>, default: u32) -> Duration {
    Duration::from_millis(set.unwrap_or(default).into())
}
