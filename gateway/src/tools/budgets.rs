//! How much the tools may do at once on a pod, and each tenant's share of that.

use std::time::Duration;

use claw_config::LimitsConfig;
use tokio::time::Instant;

use crate::domain::{Exhausted, Limit, Tenant};
use crate::shares::{Budget, Memory, Reserved};

/// A command's buffers, its shell or SSH client and its watcher take less than half of this.
const MEMORY_PER_COMMAND: usize = 4 << 20;
/// Each command takes at least two processes and five descriptors, whatever the memory.
const MAX_DEFAULT_COMMANDS: usize = 1024;
/// The fewest that leave a named tenant a foreground command beside a background one.
const MIN_COMMANDS: usize = 4;
const MEMORY_PER_MCP_CALL: usize = 8 << 20;
const MIN_MCP_CALLS: usize = 32;
/// Longer than a stopped command takes to go, so that the model can stop one and start the next.
const WAIT: Duration = Duration::from_secs(5);
/// The most that a connection's buffers hold, beside the response.
const CONNECTION_BYTES: usize = 1 << 20;
/// A page's tree and text take less than a quarter of this.
const MEMORY_PER_PARSED_PAGE: usize = 256 << 20;
const ALLOWLIST_CHECKS_OF_POD: usize = 4;

pub struct Budgets {
    allowlist_checks: Budget,
    commands: Budget,
    /// Smaller than `commands`, which they count against too, so that they leave room for the foreground.
    background_commands: Budget,
    mcp_calls: Budget,
    web_fetch_bytes: Budget,
    web_page_parsing: Budget,
}

/// Dropping it makes room for another command.
pub struct CommandRoom {
    _command: Reserved,
    _background: Option<Reserved>,
}

impl Budgets {
    pub fn new(limits: &LimitsConfig, memory: Memory) -> Self {
        let by_memory = memory.part(MEMORY_PER_COMMAND).min(MAX_DEFAULT_COMMANDS);
        let commands = limits.max_commands.map_or(by_memory, |it| it as usize);
        let commands = commands.max(MIN_COMMANDS);
        let background = commands - commands.div_ceil(4);
        let mcp_calls = memory.part(MEMORY_PER_MCP_CALL).max(MIN_MCP_CALLS);
        let counting = Budget::with_all_for_default;
        Self {
            allowlist_checks: Budget::new(Limit::AllowlistChecks, ALLOWLIST_CHECKS_OF_POD, 1),
            commands: counting(Limit::Commands, commands, commands / 2),
            background_commands: counting(Limit::BackgroundCommands, background, background / 2),
            mcp_calls: counting(Limit::McpCalls, mcp_calls, mcp_calls / 4),
            web_fetch_bytes: Budget::new(Limit::WebFetchBytes, memory.part(8), memory.part(32))
                .for_long_use(),
            web_page_parsing: Budget::new(
                Limit::WebPageParsing,
                memory.part(MEMORY_PER_PARSED_PAGE),
                1,
            ),
        }
    }

    pub async fn allowlist_check(&self, tenant: &Tenant) -> Reserved {
        self.allowlist_checks.reserve(tenant, 1).await
    }

    /// An `Err` is text for the model.
    pub async fn command(
        &self,
        tenant: &Tenant,
        is_background: bool,
    ) -> Result<CommandRoom, String> {
        let deadline = Instant::now() + WAIT;
        let advice = "Wait for a command to end, or stop a background command with the process \
            tool, and then try again.";
        let refuse = |cause| refusal(cause, advice);
        let background = match is_background {
            true => Some(
                self.background_commands
                    .reserve_by(tenant, 1, deadline)
                    .await,
            ),
            false => None,
        };
        let background = background.transpose().map_err(refuse)?;
        let command = self.commands.reserve_by(tenant, 1, deadline).await;
        Ok(CommandRoom {
            _command: command.map_err(refuse)?,
            _background: background,
        })
    }

    /// An `Err` is text for the model.
    pub async fn web_fetch(
        &self,
        tenant: &Tenant,
        response_bytes: usize,
        deadline: Instant,
    ) -> Result<Reserved, String> {
        let bytes = response_bytes + CONNECTION_BYTES;
        let reserved = self
            .web_fetch_bytes
            .reserve_by(tenant, bytes, deadline)
            .await;
        reserved.map_err(|cause| refusal(cause, "Try again later, with fewer calls at once."))
    }

    /// An `Err` is text for the model.
    pub async fn web_page_parsing(
        &self,
        tenant: &Tenant,
        deadline: Instant,
    ) -> Result<Reserved, String> {
        let reserved = self.web_page_parsing.reserve_by(tenant, 1, deadline).await;
        reserved.map_err(|cause| format!("The page was not read: {cause}."))
    }

    /// Waits for at most `patience`. An `Err` is text for the model.
    pub async fn mcp_call(
        &self,
        tenant: &Tenant,
        weight: usize,
        patience: Duration,
    ) -> Result<Reserved, String> {
        let deadline = Instant::now() + patience;
        let reserved = self.mcp_calls.reserve_by(tenant, weight, deadline).await;
        reserved.map_err(|cause| refusal(cause, "Try again later, with fewer calls at once."))
    }

    /// A step in connecting an account counts as a call.
    pub async fn account_connection(&self, tenant: &Tenant) -> Result<Reserved, Exhausted> {
        self.mcp_calls
            .reserve_by(tenant, 1, Instant::now() + WAIT)
            .await
    }
}

fn refusal(cause: Exhausted, advice: &str) -> String {
    let who = match cause {
        Exhausted::Share(_) => "this user's sessions are using all of their share of",
        Exhausted::Pod(_) => "the gateway has reached",
    };
    let limit = cause.limit();
    format!("Nothing was run: {who} the limit \"{limit}\". {advice}")
}
