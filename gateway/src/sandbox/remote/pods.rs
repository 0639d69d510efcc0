//! Finds the sandbox pod for a tenant's command.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::ensure;
use tokio::net::lookup_host;
use tokio::time::{Instant, sleep};
use xxhash_rust::xxh3::xxh3_64;

use super::calls::Purpose;
use super::frames::send;
use super::handshake::{Token, connect};
use super::lease::RemoteLease;
use crate::sandbox::runner::CopyId;

/// Time for a pod to be replaced, and for the name to show that.
const POD_WAIT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Pods {
    /// Each is `HOST:PORT`. Each address of a host is a pod.
    names: Vec<String>,
    token: Token,
}

impl Pods {
    /// `names` are separated by commas.
    pub fn new(names: &str, token: Token) -> anyhow::Result<Self> {
        let names = Vec::from_iter(names.split(',').map(|it| it.trim().to_owned()));
        for name in &names {
            let is_valid = name.rsplit_once(':').is_some_and(|(host, port)| {
                !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
            });
            ensure!(is_valid, "--sandbox-pods: {name:?} is not HOST:PORT");
        }
        Ok(Self { names, token })
    }

    /// Nothing has run before this returns, so it may try one pod after another.
    pub async fn lease(&self, id: CopyId) -> io::Result<RemoteLease> {
        let deadline = Instant::now() + POD_WAIT;
        loop {
            match self.lease_from_any(&id).await {
                Ok(lease) => return Ok(lease),
                // Waiting does not mend a wrong token.
                Err(error)
                    if error.kind() == ErrorKind::InvalidInput || Instant::now() >= deadline =>
                {
                    tracing::warn!("no sandbox pod takes a command: {error}");
                    return Err(io::Error::other(format!(
                        "no sandbox pod takes it ({error})"
                    )));
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// Tells every pod, since a tenant's commands move when pods come and go.
    pub async fn forget(self, tenant: String) {
        let purpose = Purpose::Forget { tenant };
        for address in self.addresses().await.0 {
            let telling = async { send(&mut connect(address, &self.token).await?, &purpose).await };
            if let Err(error) = telling.await {
                tracing::warn!("a sandbox pod cannot be told to remove a tenant's copies: {error}");
            }
        }
    }

    /// Also gives the reason to report if there are none.
    async fn addresses(&self) -> (Vec<SocketAddr>, io::Error) {
        let (mut addresses, mut failure) =
            (Vec::new(), io::Error::other("its name has no address"));
        for name in &self.names {
            match lookup_host(name.clone()).await {
                Ok(found) => addresses.extend(found),
                Err(error) => failure = error,
            }
        }
        (addresses, failure)
    }

    async fn lease_from_any(&self, id: &CopyId) -> io::Result<RemoteLease> {
        let (mut addresses, mut failure) = self.addresses().await;
        // Every gateway pod finds the same order, and a pod that comes or goes moves only its own tenants.
        addresses.sort_by_cached_key(|it| xxh3_64(format!("{it} {}", id.tenant).as_bytes()));
        for address in addresses {
            match RemoteLease::open(address, self.token.clone(), id.clone()).await {
                Ok(lease) => return Ok(lease),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}
