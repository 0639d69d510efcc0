//! One command, from the filling of its copy to the saving of its changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use claw_config::{Config, SandboxConfig};
use tokio_util::sync::CancellationToken;

use super::copy_in::copy_in;
use super::copy_out::copy_out;
use super::notes::Notes;
use super::place::Place;
use super::proxy::Proxy;
use super::resources::Resources;
use super::runner::{CopyId, Paths, Request, resolve_paths};
use crate::confine::Ending;
use crate::domain::{SessionKey, Tenant};
use crate::metrics::METRICS;
use crate::store::Store;
use crate::workspace::Workspace;

pub struct Sandbox {
    place: Place,
    proxy: Proxy,
    /// Without an agent's own entries.
    paths: Paths,
}

pub struct Command {
    pub script: String,
    pub variables: BTreeMap<String, String>,
    pub time_limit: Duration,
    pub settings: SandboxConfig,
    pub session: SessionKey,
    pub workspace: Workspace,
}

pub struct Finished {
    pub ending: Ending,
    /// Sentences for the model, about files that were not saved and connections that were refused.
    pub notes: Vec<String>,
}

impl Sandbox {
    pub fn new(config: &Config, resources: &Resources, store: &Arc<Store>) -> Self {
        let mut private_paths = resources.private_paths.clone();
        private_paths.extend(config.agents().into_iter().filter_map(|it| it.workspace));
        private_paths.extend(
            config
                .tools
                .exec
                .hosts
                .values()
                .map(|it| it.identity_file.clone()),
        );
        let (mut read, mut write) = (Vec::new(), Vec::new());
        for agent in config.agents() {
            read.extend(agent.sandbox.read_paths.unwrap_or_default());
            write.extend(agent.sandbox.write_paths.unwrap_or_default());
        }
        let paths = Paths {
            written_by_any_agent: write.clone(),
            private: private_paths,
            ..Paths::default()
        };
        let all = Paths {
            read,
            write,
            ..paths.clone()
        };
        for path in BTreeSet::from_iter(resolve_paths(&all, None).refused) {
            tracing::warn!(
                "the sandbox ignores {} in readPaths or writePaths: it is reached through a writePaths folder, or is among the gateway's own files",
                path.display()
            );
        }
        Self {
            place: resources.place.clone(),
            proxy: Proxy::new(
                &config.tools.egress,
                store.clone(),
                resources.proxy_connections.clone(),
            ),
            paths,
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.place, Place::Remote(_))
    }

    /// Removes the tenant's idle copies. A sandbox pod that is not reached keeps them until they expire.
    pub fn forget(&self, tenant: &Tenant) {
        match &self.place {
            Place::Local(runner) => runner.forget(tenant.as_str()),
            Place::Remote(pods) => drop(tokio::spawn(
                pods.clone().forget(tenant.as_str().to_owned()),
            )),
        }
    }

    /// Dropping the future stops the command. What it has written by then is still saved, and
    /// `held` is kept until that is done.
    pub async fn run(
        self: Arc<Self>,
        command: Command,
        held: impl Send + 'static,
        on_output: impl FnMut(&str) + Send + 'static,
    ) -> Finished {
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.clone().drop_guard();
        let task = tokio::spawn(async move {
            let (_held, mut notes) = (held, Notes::default());
            let ending = self.run_to_end(command, &stop, on_output, &mut notes).await;
            let outcome = match &ending {
                Ok(Ending::Exited(_)) => "exited",
                Err(_) if !stop.is_cancelled() => "not_run",
                _ => "ended",
            };
            METRICS.sandbox_commands.with_label_values(&[outcome]).inc();
            Finished {
                ending: ending.unwrap_or_else(Ending::Failed),
                notes: notes.lines().collect(),
            }
        });
        task.await.unwrap_or_else(|_| Finished {
            ending: Ending::Failed("it met a fault in the gateway".to_owned()),
            notes: Vec::new(),
        })
    }

    async fn run_to_end(
        &self,
        command: Command,
        stop: &CancellationToken,
        on_output: impl FnMut(&str),
        notes: &mut Notes,
    ) -> Result<Ending, String> {
        let workspace = &command.workspace;
        let id = CopyId {
            tenant: workspace.id.tenant.as_str().to_owned(),
            agent: workspace.id.agent.clone(),
        };
        let not_copied = |error: io::Error| {
            format!("it was not run, because its folder cannot be prepared: {error}")
        };
        let leased = stop.run_until_cancelled(self.place.lease(id)).await;
        let mut lease = leased.ok_or("it was stopped")?.map_err(not_copied)?;
        let copied = stop
            .run_until_cancelled(copy_in(workspace, &mut lease, notes))
            .await;
        copied.ok_or("it was stopped")?.map_err(not_copied)?;

        let opening = async {
            let (address, incoming) = lease.proxy_port().await?;
            self.proxy
                .open(&command.session, &workspace.id.agent, address, incoming)
                .await
        };
        let (network, access) = opening.await.map_err(|error| {
            format!("it was not run, because the egress proxy cannot start: {error:#}")
        })?;
        let request = Request {
            script: command.script,
            variables: command.variables,
            time_limit: command.time_limit,
            paths: Paths {
                read: command.settings.read_paths.unwrap_or_default(),
                write: command.settings.write_paths.unwrap_or_default(),
                ..self.paths.clone()
            },
            network,
        };
        let ending = lease.run(request, stop, on_output).await;
        access.close(notes);
        let ending =
            ending.map_err(|error| format!("{error}, and none of its changes was saved"))?;
        match lease.changes().await {
            Ok(changes) => {
                let saved = copy_out(workspace, &lease, changes, notes).await;
                lease.release(saved).await;
            }
            Err(error) => notes.add("No change to the workspace was saved", &error.to_string()),
        }
        Ok(ending)
    }
}
