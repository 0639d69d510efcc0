//! The `exec` tool: a shell command, here or over SSH, in the foreground or the background.

mod confined;
mod running;
mod ssh;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use claw_config::{Agent, CoreTool, ExecConfig, SshHost, ToolPolicy};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;

use super::budgets::{Budgets, CommandRoom};
use super::context::{ToolContext, is_granted};
use super::definition::{About, Outcome, non_blank, schema};
use super::excerpt::Excerpt;
use super::group::clean_command;
use super::{Job, Output, ToolHost};
use crate::domain::SessionKey;
use crate::sandbox::{self, Sandbox};
use crate::workspace;

const FOREGROUND_SECONDS: u32 = 300;
const BACKGROUND_SECONDS: u32 = 24 * 3600;

pub const ABOUT: About = About {
    label: "Shell command",
    description: "Runs a command in a POSIX shell, with no input, and returns its output. \
        All that it starts ends with it, so for a server or a long job set background, and use no &.",
};

/// Unknown arguments are refused, because ignoring one such as a working directory would be unsafe.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    command: String,
    background: Option<bool>,
    host: Option<String>,
}

enum Prepared {
    Confined(Box<sandbox::Command>),
    /// The host's shell, or an SSH client.
    Unconfined(Box<Command>, Duration),
}

/// Where a session may run commands.
pub struct Targets<'a> {
    config: &'a ExecConfig,
    budgets: &'a Budgets,
    sandbox: &'a Arc<Sandbox>,
    session: SessionKey,
    agent: &'a Agent,
    local: bool,
    hosts: BTreeMap<&'a str, &'a SshHost>,
}

impl<'a> Targets<'a> {
    pub fn new(
        config: &'a ExecConfig,
        budgets: &'a Budgets,
        sandbox: &'a Arc<Sandbox>,
        policy: &ToolPolicy<'_>,
        context: &ToolContext<'a>,
    ) -> Self {
        let tenant = &context.session.key.tenant;
        let is_default = tenant.is_default();
        let hosts = config.hosts.iter().filter(|(_, host)| {
            policy.permits(CoreTool::Exec) && is_granted(tenant, host.tenants.as_deref())
        });
        Self {
            config,
            budgets,
            sandbox,
            session: context.session.key.clone(),
            agent: context.agent,
            local: policy.permits_local_exec()
                && (is_default || is_granted(tenant, Some(&config.tenants))),
            hosts: hosts.map(|(name, host)| (name.as_str(), host)).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.local && self.hosts.is_empty()
    }

    pub fn uses_sandbox_pods(&self) -> bool {
        self.local && self.is_confined() && self.sandbox.is_remote()
    }

    pub fn parameters(&self) -> Value {
        let mut properties = json!({
            "command": {"type": "string"},
            "background": {"type": "boolean", "description": "Return a runId at once, and let the command outlive this turn"},
        });
        if self.local && self.is_confined() {
            properties["command"]["description"] = confined::GUIDE.into();
        } else if self.local && self.agent.workspace.is_none() {
            properties["command"]["description"] = "It does not see the workspace's files".into();
        }
        if !self.hosts.is_empty() {
            let description = match self.local {
                true => "Where to run it. Without one, it runs on the gateway",
                false => "Where to run it",
            };
            let names: Vec<_> = self.hosts.keys().collect();
            properties["host"] =
                json!({"type": "string", "enum": names, "description": description});
        }
        match self.local {
            true => schema(properties, &["command"]),
            false => schema(properties, &["command", "host"]),
        }
    }

    pub async fn call(&self, arguments: Arguments, host: &impl ToolHost, limit: usize) -> Outcome {
        let is_background = arguments.background == Some(true);
        let command = self.prepare(&arguments, host)?;
        if non_blank(&arguments.host).is_none() {
            host.files().earlier_writes().await;
        }
        let room = self
            .budgets
            .command(&self.session.tenant, is_background)
            .await?;
        if is_background {
            let output = Output::default();
            let sink = output.clone();
            let job = Job {
                title: arguments.command,
                output,
                work: self.run(command, room, move |it| sink.push(it)),
            };
            let run_id = host.start_background(job).await?;
            return Ok(json!({"runId": run_id, "status": "running"}).to_string());
        }
        let output = Arc::new(Mutex::new(Excerpt::new(limit)));
        let sink = output.clone();
        let result = self
            .run(command, room, move |it| sink.lock().push(it))
            .await;
        let mut output = std::mem::replace(&mut *output.lock(), Excerpt::new(limit));
        match result {
            Ok(()) => Ok(output.finish()),
            Err(why) => {
                output.push(&format!("\n[The command failed: {why}.]"));
                Err(output.finish())
            }
        }
    }

    /// An `Err` says why the command failed.
    fn run(
        &self,
        command: Prepared,
        room: CommandRoom,
        on_output: impl Fn(&str) + Clone + Send + 'static,
    ) -> BoxFuture<'static, Result<(), String>> {
        match command {
            Prepared::Confined(command) => Box::pin(confined::run(
                self.sandbox.clone(),
                *command,
                room,
                on_output,
            )),
            Prepared::Unconfined(command, time_limit) => {
                Box::pin(running::run(*command, room, time_limit, on_output))
            }
        }
    }

    fn is_confined(&self) -> bool {
        workspace::is_confined(&self.session.tenant, self.agent)
    }

    fn prepare(&self, arguments: &Arguments, host: &impl ToolHost) -> Result<Prepared, String> {
        let time_limit = self.time_limit(match arguments.background {
            Some(true) => BACKGROUND_SECONDS,
            _ => FOREGROUND_SECONDS,
        });
        if arguments.command.trim().is_empty() {
            return Err("The command is empty.".to_owned());
        }
        match non_blank(&arguments.host) {
            Some(name) if let Some(host) = self.hosts.get(name) => Ok(Prepared::Unconfined(
                ssh::command(host, &arguments.command).into(),
                time_limit,
            )),
            None if self.local && self.is_confined() => {
                let variables = self.config.env.iter();
                let variables = variables.map(|(name, it)| (name.clone(), it.expose().to_owned()));
                Ok(Prepared::Confined(Box::new(sandbox::Command {
                    script: arguments.command.clone(),
                    variables: variables.collect(),
                    time_limit,
                    settings: self.agent.sandbox.clone(),
                    session: self.session.clone(),
                    workspace: host.files().workspace.clone(),
                })))
            }
            None if self.local => {
                let workspace = self.agent.workspace.as_deref().filter(|path| path.is_dir());
                let mut command = clean_command("/bin/sh", &self.config.env);
                command
                    .args(["-c", "--", &arguments.command])
                    .current_dir(workspace.map_or_else(std::env::temp_dir, Path::to_owned))
                    .stdin(Stdio::null());
                Ok(Prepared::Unconfined(command.into(), time_limit))
            }
            _ => Err(format!(
                "Nothing was run: this session may not run commands there. Its hosts are {}.",
                json!(Vec::from_iter(self.hosts.keys()))
            )),
        }
    }

    fn time_limit(&self, default_seconds: u32) -> Duration {
        let seconds = self.config.timeout_seconds.unwrap_or(default_seconds);
        Duration::from_secs(seconds.into())
    }
}
