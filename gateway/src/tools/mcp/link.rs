//! What a pod keeps of an MCP server between turns.

use std::sync::Arc;
use std::time::Instant;

use super::McpTool;
use super::accounts::Account;
use super::bearer::Bearer;
use super::connection::Connection;
use crate::domain::Tenant;

pub type LinkKey = (Tenant, Option<String>);

/// What a pod keeps of a server for one tenant, or for one user's account.
#[derive(Default)]
pub struct Link {
    pub account_id: Option<String>,
    pub bearer: Arc<Bearer>,
    /// The lock is held while connecting, so that concurrent turns start only one process.
    pub state: tokio::sync::Mutex<State>,
}

/// For whom a listing or a call is made.
pub struct Access<'a> {
    pub tenant: &'a Tenant,
    pub account: Option<Account>,
    pub link: Arc<Link>,
}

#[derive(Default)]
pub struct State {
    pub connection: Option<Arc<Connection>>,
    pub tools: Vec<Arc<McpTool>>,
    pub relist_at: Option<Instant>,
    /// The last failure, kept so that it is logged once and not at every turn.
    pub failure: Option<String>,
}
