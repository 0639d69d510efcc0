//! Each command has a port of its own, for as long as it runs.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use claw_config::EgressConfig;
use futures_util::stream::{BoxStream, StreamExt};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::authority::Authority;
use super::credential::Credential;
use super::permit::{Permit, Rules};
use super::requests::{Connection, bare_host};
use crate::confine::ProxyAccess;
use crate::domain::SessionKey;
use crate::egress::Egress;
use crate::sandbox::notes::Notes;
use crate::sandbox::runner::Network;
use crate::shares::Budget;
use crate::store::Store;

const PASSWORD_WAIT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

type Incoming = BoxStream<'static, io::Result<TcpStream>>;

pub struct Proxy {
    rules: Arc<Rules>,
    connections: Budget,
}

/// Dropping it closes the port and all of its connections.
pub struct Access {
    permit: Arc<Permit>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    pub fn new(config: &EgressConfig, store: Arc<Store>, connections: Budget) -> Self {
        let rules = Rules {
            egress: Egress::new(config),
            credentials: config
                .credentials
                .iter()
                .filter_map(Credential::new)
                .collect(),
            store,
            authority: OnceCell::new(),
            connector: OnceCell::new(),
        };
        Self {
            rules: Arc::new(rules),
            connections,
        }
    }

    /// `incoming` has the connections that the supervisor makes to `address`.
    pub async fn open(
        &self,
        session: &SessionKey,
        agent: &str,
        address: SocketAddr,
        incoming: Incoming,
    ) -> anyhow::Result<(Network, Access)> {
        let permit = Arc::new(Permit {
            rules: self.rules.clone(),
            session: session.clone(),
            agent: agent.to_owned(),
            refused: Default::default(),
        });
        let mut authority = None;
        if permit.credentials().any(|it| it.url.scheme() == "https") {
            let hosts = self.rules.credentials.iter().map(|it| bare_host(&it.url));
            let hosts = Vec::from_iter(hosts);
            let made = self
                .rules
                .authority
                .get_or_try_init(async || Authority::new(hosts));
            authority = Some(made.await?.pem.clone());
        }
        // Other programs on the machine can reach the port, and must not get the tenant's credentials.
        let mut secret = [0; 16];
        aws_lc_rs::rand::fill(&mut secret)
            .map_err(|_| anyhow::anyhow!("there are no random numbers"))?;
        let proxy = ProxyAccess {
            address,
            password: hex::encode(secret),
        };
        let accepting = accept(
            incoming,
            proxy.password.clone(),
            permit.clone(),
            self.connections.clone(),
        );
        let _accepting = AbortOnDropHandle::new(tokio::spawn(accepting));
        Ok((Network { proxy, authority }, Access { permit, _accepting }))
    }
}

impl Access {
    /// Most programs do not show a proxy's answer, so the model is told of the refusals too.
    pub fn close(self, notes: &mut Notes) {
        for (why, host) in self.permit.refused.lock().iter() {
            notes.add(
                format!("The egress proxy refused a host, because {why}"),
                host,
            );
        }
    }
}

async fn accept(mut incoming: Incoming, password: String, permit: Arc<Permit>, budget: Budget) {
    let mut connections = JoinSet::new();
    while let Some(accepted) = incoming.next().await {
        let Ok(mut stream) = accepted else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let reserved = Arc::new(budget.reserve(&permit.session.tenant, 1).await);
        let (password, permit) = (password.clone(), permit.clone());
        connections.spawn(async move {
            let closed = CancellationToken::new();
            let _close_when_dropped = closed.clone().drop_guard();
            if starts_with(&mut stream, &password).await {
                let _ = stream.set_nodelay(true);
                // The command sees the failure of its own connection.
                let _ = Connection {
                    permit,
                    reserved,
                    closed,
                }
                .serve(stream)
                .await;
            }
        });
    }
}

async fn starts_with(stream: &mut TcpStream, password: &str) -> bool {
    let mut given = vec![0; password.len()];
    let read = timeout(PASSWORD_WAIT, stream.read_exact(&mut given)).await;
    matches!(read, Ok(Ok(_))) && verify_slices_are_equal(&given, password.as_bytes()).is_ok()
}
