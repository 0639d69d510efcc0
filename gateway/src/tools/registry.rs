//! The configured tools and MCP servers.

use std::path::PathBuf;
use std::sync::Arc;

use claw_config::{Config, LimitsConfig, ToolsConfig};

use super::budgets::Budgets;
use super::mcp::accounts::{Accounts, EncryptionKeys};
use super::web_fetch::WebFetch;
use super::{Discovery, ToolContext, Toolset, mcp};
use crate::domain::{Exhausted, Tenant};
use crate::sandbox::{self, Pods, Sandbox};
use crate::shares::{Memory, Reserved};
use crate::store::{AccountKey, Store, StoreError};

/// What the tools of a pod keep while its settings change.
pub struct Resources {
    store: Arc<Store>,
    budgets: Budgets,
    sandbox: sandbox::Resources,
}

impl Resources {
    pub fn new(
        limits: &LimitsConfig,
        private_paths: Vec<PathBuf>,
        sandbox_pods: Option<Pods>,
        store: Arc<Store>,
        memory: Memory,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            budgets: Budgets::new(limits, memory),
            sandbox: sandbox::Resources::new(limits, private_paths, sandbox_pods, memory),
        })
    }
}

pub struct Tools {
    config: ToolsConfig,
    servers: Vec<Arc<mcp::Server>>,
    public_origin: Option<String>,
    pub resources: Arc<Resources>,
    pub sandbox: Arc<Sandbox>,
    web_fetch: WebFetch,
}

/// An MCP server's name, and what the pods know of its tools.
pub type Report<'a> = (&'a str, Discovery);

impl Tools {
    /// A server whose settings are as in `previous` keeps its connections and processes.
    pub fn new(
        config: &Config,
        resources: Arc<Resources>,
        keys: Option<&Arc<EncryptionKeys>>,
        previous: Option<&Self>,
    ) -> Self {
        let (store, public_origin) = (&resources.store, config.gateway.public_origin());
        let previous = previous.filter(|it| it.public_origin == public_origin);
        let servers = config.mcp.enabled().map(|(name, prefix, settings)| {
            let mut earlier = previous.iter().flat_map(|it| &it.servers);
            let kept = earlier
                .find(|it| it.name == name && it.prefix == prefix && it.settings == *settings);
            kept.cloned().unwrap_or_else(|| {
                let accounts = Accounts::new(name, settings, public_origin.clone(), keys, store);
                Arc::new(mcp::Server::new(
                    name,
                    prefix,
                    settings.clone(),
                    accounts,
                    store.clone(),
                ))
            })
        });
        Self {
            config: config.tools.clone(),
            servers: servers.collect(),
            public_origin,
            sandbox: Arc::new(Sandbox::new(config, &resources.sandbox, store)),
            web_fetch: WebFetch::new(&config.tools),
            resources,
        }
    }

    /// The tools for a model call. It connects to the MCP servers whose tools are due to be listed.
    pub async fn offer<'a>(&'a self, context: ToolContext<'a>) -> Toolset<'a> {
        let (tenant, user) = (&context.session.key.tenant, context.account_user.as_deref());
        let listings = self
            .servers_for(&context)
            .map(|server| async move { (server, server.tools(tenant, user).await) });
        let listings = futures_util::future::join_all(listings).await;
        self.toolset(context, &listings)
    }

    fn toolset<'a>(
        &'a self,
        context: ToolContext<'a>,
        listings: &[(&'a mcp::Server, mcp::Discovery)],
    ) -> Toolset<'a> {
        let budgets = &self.resources.budgets;
        Toolset::new(
            &self.config,
            budgets,
            &self.sandbox,
            &self.web_fetch,
            context,
            listings,
        )
    }

    /// Like [`Self::offer`], but from the stored listings, and with a report on each server.
    pub async fn effective<'a>(
        &'a self,
        context: ToolContext<'a>,
    ) -> Result<(Toolset<'a>, Vec<Report<'a>>), StoreError> {
        let (mut listings, user) = (Vec::new(), context.account_user.as_deref());
        for server in self.servers_for(&context).collect::<Vec<_>>() {
            listings.push((
                server,
                server.stored(&context.session.key.tenant, user).await?,
            ));
        }
        Ok((
            self.toolset(context, &listings),
            Vec::from_iter(
                listings
                    .into_iter()
                    .map(|(server, it)| (server.name.as_str(), it)),
            ),
        ))
    }

    /// Each server that the tenant may use, whatever the policy. It connects to none.
    pub async fn discovered(
        &self,
        tenant: &Tenant,
        user: Option<&str>,
    ) -> Result<Vec<Report<'_>>, StoreError> {
        let mut reports = Vec::new();
        for server in &self.servers {
            if server.serves(tenant, user) {
                reports.push((server.name.as_str(), server.stored(tenant, user).await?));
            }
        }
        Ok(reports)
    }

    /// The servers at which the user may connect an account, each with its name.
    pub fn accounts(&self, tenant: &Tenant, user: &str) -> Vec<(&str, &Accounts)> {
        let servers = self
            .servers
            .iter()
            .filter(|it| it.serves(tenant, Some(user)));
        servers
            .filter_map(|it| Some((it.name.as_str(), it.accounts.as_deref()?)))
            .collect()
    }

    /// Closes this pod's connection for an account that is gone.
    pub fn forget_account(&self, key: &AccountKey) {
        if let Some(server) = self.servers.iter().find(|it| it.name == key.server) {
            server.forget(&key.tenant, Some(&key.user_id));
        }
    }

    /// Closes this pod's connections for all accounts, which hold their tokens.
    pub fn forget_accounts(&self) {
        self.servers
            .iter()
            .for_each(|server| server.forget_accounts());
    }

    /// Waits briefly for room to talk to an account's provider.
    pub async fn account_connection(&self, tenant: &Tenant) -> Result<Reserved, Exhausted> {
        self.resources.budgets.account_connection(tenant).await
    }

    /// Waits for room to compile an allowlist.
    pub async fn allowlist_check(&self, tenant: &Tenant) -> Reserved {
        self.resources.budgets.allowlist_check(tenant).await
    }

    fn servers_for<'a>(
        &'a self,
        context: &ToolContext<'a>,
    ) -> impl Iterator<Item = &'a mcp::Server> {
        let (policy, tenant) = (context.policy(&self.config), &context.session.key.tenant);
        let user = context.account_user.as_deref();
        self.servers.iter().map(Arc::as_ref).filter(move |server| {
            server.serves(tenant, user) && policy.permits_mcp_server(&server.prefix)
        })
    }
}
