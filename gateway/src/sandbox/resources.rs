//! What a pod's sandbox keeps while its settings change.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use claw_config::LimitsConfig;
use tokio_util::sync::CancellationToken;

use super::place::Place;
use super::remote::Pods;
use super::runner::{CopyId, Limits, Network, Paths, Request, Runner};
use crate::confine::{Ending, ProxyAccess};
use crate::domain::Limit;
use crate::shares::{Budget, Memory};

/// A proxy connection's buffers take at most an eighth of this.
const MEMORY_PER_CONNECTION: usize = 2 << 20;
const CHECK_LIMIT: Duration = Duration::from_secs(10);

pub struct Resources {
    pub(super) place: Place,
    pub(super) proxy_connections: Budget,
    /// The gateway's own files that the settings do not name.
    pub(super) private_paths: Vec<PathBuf>,
}

impl Resources {
    pub fn new(
        limits: &LimitsConfig,
        private_paths: Vec<PathBuf>,
        pods: Option<Pods>,
        memory: Memory,
    ) -> Self {
        let limits = Limits::new(
            limits.command_memory_bytes.unwrap_or(memory.part(2) as u64),
            limits.command_disk_bytes,
        );
        let connections = memory.part(MEMORY_PER_CONNECTION);
        Self {
            place: pods.map_or_else(|| Place::Local(Runner::new(limits)), Place::Remote),
            proxy_connections: Budget::new(Limit::ProxyConnections, connections, connections / 4),
            private_paths,
        }
    }

    /// Runs a command that does nothing, in an empty folder.
    pub async fn check(&self) -> io::Result<()> {
        let id = CopyId {
            tenant: String::new(),
            agent: String::new(),
        };
        let lease = self.place.lease(id).await?;
        let proxy = ProxyAccess {
            address: lease.proxy_port().await?.0,
            password: String::new(),
        };
        let request = Request {
            script: "true".to_owned(),
            variables: Default::default(),
            time_limit: CHECK_LIMIT,
            paths: Paths::default(),
            network: Network {
                proxy,
                authority: None,
            },
        };
        match lease
            .run(request, &CancellationToken::new(), |_| {})
            .await?
        {
            Ending::Exited(0) => Ok(()),
            Ending::Exited(code) | Ending::Signalled(code) => {
                Err(io::Error::other(format!("its shell ended with {code}")))
            }
            Ending::Failed(why) => Err(io::Error::other(why)),
        }
    }
}
