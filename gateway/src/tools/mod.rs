//! Tools. Dropping a call's future stops all that the call has started.

mod excerpt;
mod exec;
mod group;
mod host;
mod mcp;
mod message;
mod process;
mod read;
mod repair;
mod status;
mod toolset;

use std::sync::Arc;

use claw_config::{Agent, Config, CoreTool, ToolPolicy, ToolsConfig, names_tenant};
pub use host::{BackgroundRun, Host, Job, Output};
pub use mcp::Discovery;
use mcp::McpTool;
pub use message::CHANNEL;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use toolset::{Tool, Toolset};

use crate::model::Model;
use crate::store::{Session, Store, StoreError, Tenant};

const DEFAULT_OUTPUT_BYTES: u32 = 32 * 1024;

/// Both sides are text for the model.
type Outcome = Result<String, String>;

/// All that is configured.
pub struct Tools {
    config: ToolsConfig,
    servers: Vec<mcp::Server>,
}

/// Whom tools are for.
#[derive(Clone)]
pub struct User<'a> {
    pub session: Session,
    pub agent: &'a Agent,
    pub model: Arc<Model>,
}

/// An MCP server's name, and what the pods know of its tools.
pub type Report<'a> = (&'a str, Discovery);

impl Tools {
    pub fn new(config: &Config, store: &Arc<Store>) -> Self {
        let servers = config.mcp.enabled().map(|(name, prefix, settings)| {
            mcp::Server::new(name, prefix, settings.clone(), store.clone())
        });
        Self {
            config: config.tools.clone(),
            servers: servers.collect(),
        }
    }

    /// The tools for a model call. It connects to the MCP servers whose tools are due to be listed.
    pub async fn offer<'a>(&'a self, user: User<'a>) -> Toolset<'a> {
        let tenant = &user.session.key.tenant;
        let listings = self
            .servers_for(&user)
            .map(|server| async move { (server, server.tools(tenant).await) });
        let listings = futures_util::future::join_all(listings).await;
        Toolset::new(self, user, listings)
    }

    /// The same from what is stored, with a report on each server. It connects to none.
    pub async fn effective<'a>(
        &'a self,
        user: User<'a>,
    ) -> Result<(Toolset<'a>, Vec<Report<'a>>), StoreError> {
        let (mut listings, mut reports) = (Vec::new(), Vec::new());
        for server in self.servers_for(&user).collect::<Vec<_>>() {
            let discovery = server.stored(&user.session.key.tenant).await?;
            listings.push((server, discovery.tools()));
            reports.push((server.name.as_str(), discovery));
        }
        Ok((Toolset::new(self, user, listings), reports))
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

    fn policy<'a>(&'a self, user: &User<'a>) -> ToolPolicy<'a> {
        let model = user.model.reference();
        ToolPolicy::new(&self.config.selection, &user.agent.tools, &model)
    }

    fn servers_for<'a>(&'a self, user: &User<'a>) -> impl Iterator<Item = &'a mcp::Server> {
        let (policy, tenant) = (self.policy(user), &user.session.key.tenant);
        self.servers.iter().filter(move |server| {
            server.serves(tenant) && policy.permits_mcp_server(&server.prefix)
        })
    }

    fn max_output_bytes(&self) -> usize {
        self.config.max_output_bytes.unwrap_or(DEFAULT_OUTPUT_BYTES) as usize
    }
}

/// What the model and users are told of a core tool.
pub struct About {
    pub label: &'static str,
    pub description: &'static str,
}

pub fn about(tool: CoreTool) -> About {
    match tool {
        CoreTool::Exec => exec::ABOUT,
        CoreTool::Message => message::ABOUT,
        CoreTool::Process => process::ABOUT,
        CoreTool::Read => read::ABOUT,
        CoreTool::SessionStatus => status::ABOUT,
    }
}

fn parse<T: DeserializeOwned>(arguments: serde_json::Map<String, Value>) -> Result<T, String> {
    serde_path_to_error::deserialize(Value::Object(arguments))
        .map_err(|error| format!("The arguments are not valid: {error}"))
}

fn schema(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

/// Models fill in optional arguments with empty text.
fn given(argument: &Option<String>) -> Option<&str> {
    let text = argument.as_deref().map(str::trim);
    text.filter(|text| !text.is_empty())
}

/// What holds the operator's credentials is the tenant `default`'s until its `tenants` names others.
fn is_granted(tenant: &Tenant, granted: Option<&[String]>) -> bool {
    match granted {
        Some(names) => names.iter().any(|name| names_tenant(name, tenant.as_str())),
        None => *tenant == Tenant::default(),
    }
}
