//! The configured tools and MCP servers.

use std::path::PathBuf;
use std::sync::Arc;

use claw_config::{Config, ToolsConfig};

use super::budgets::Budgets;
use super::web_fetch::WebFetch;
use super::{Discovery, ToolContext, Toolset, mcp};
use crate::domain::Tenant;
use crate::sandbox::Sandbox;
use crate::shares::{Memory, Reserved};
use crate::store::{Store, StoreError};

pub struct Tools {
    config: ToolsConfig,
    servers: Vec<mcp::Server>,
    budgets: Budgets,
    pub sandbox: Arc<Sandbox>,
    web_fetch: WebFetch,
}

/// An MCP server's name, and what the pods know of its tools.
pub type Report<'a> = (&'a str, Discovery);

impl Tools {
    pub fn new(
        config: &Config,
        private_paths: Vec<PathBuf>,
        store: &Arc<Store>,
        memory: Memory,
    ) -> Self {
        let servers = config.mcp.enabled().map(|(name, prefix, settings)| {
            mcp::Server::new(name, prefix, settings.clone(), store.clone())
        });
        Self {
            config: config.tools.clone(),
            servers: servers.collect(),
            budgets: Budgets::new(&config.gateway.limits, memory),
            sandbox: Arc::new(Sandbox::new(config, private_paths, store, memory)),
            web_fetch: WebFetch::new(&config.tools),
        }
    }

    /// The tools for a model call. It connects to the MCP servers whose tools are due to be listed.
    pub async fn offer<'a>(&'a self, context: ToolContext<'a>) -> Toolset<'a> {
        let tenant = &context.session.key.tenant;
        let listings = self
            .servers_for(&context)
            .map(|server| async move { (server, server.tools(tenant).await) });
        let listings = futures_util::future::join_all(listings).await;
        Toolset::new(
            &self.config,
            &self.budgets,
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
        let (mut listings, mut reports) = (Vec::new(), Vec::new());
        for server in self.servers_for(&context).collect::<Vec<_>>() {
            let discovery = server.stored(&context.session.key.tenant).await?;
            listings.push((server, discovery.tools()));
            reports.push((server.name.as_str(), discovery));
        }
        Ok((
            Toolset::new(
                &self.config,
                &self.budgets,
                &self.sandbox,
                &self.web_fetch,
                context,
                listings,
            ),
            reports,
        ))
    }

    /// Each server that the tenant may use, whatever the policy. It connects to none.
    pub async fn discovered(&self, tenant: &Tenant) -> Result<Vec<Report<'_>>, StoreError> {
        let mut reports = Vec::new();
        for server in &self.servers {
            if server.serves(tenant) {
                reports.push((server.name.as_str(), server.stored(tenant).await?));
            }
        }
        Ok(reports)
    }

    /// Waits for room to compile an allowlist.
    pub async fn allowlist_check(&self, tenant: &Tenant) -> Reserved {
        self.budgets.allowlist_check(tenant).await
    }

    fn servers_for<'a>(
        &'a self,
        context: &ToolContext<'a>,
    ) -> impl Iterator<Item = &'a mcp::Server> {
        let (policy, tenant) = (context.policy(&self.config), &context.session.key.tenant);
        self.servers.iter().filter(move |server| {
            server.serves(tenant) && policy.permits_mcp_server(&server.prefix)
        })
    }
}
