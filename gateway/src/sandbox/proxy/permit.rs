//! What one command may reach, and what it was refused.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls_platform_verifier::ConfigVerifierExt;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::Url;

use super::authority::Authority;
use super::credential::Credential;
use crate::domain::{AuditRecord, SessionKey};
use crate::egress::Egress;
use crate::shares::Reserved;
use crate::store::Store;
use crate::transcript::headline;

/// A command that tries ever more hosts must not fill the audit table.
const MAX_RECORDED_REFUSALS: usize = 20;
const CONNECT_WAIT: Duration = Duration::from_secs(10);
const MAX_HOST_CHARS: usize = 253;

/// What a pod's commands share.
pub struct Rules {
    pub egress: Egress,
    pub credentials: Vec<Credential>,
    pub store: Arc<Store>,
    pub authority: OnceCell<Authority>,
    pub connector: OnceCell<TlsConnector>,
}

pub struct Permit {
    pub rules: Arc<Rules>,
    pub session: SessionKey,
    pub agent: String,
    /// Each reason, with a host and its port.
    pub refused: Mutex<BTreeSet<(&'static str, String)>>,
}

/// An answer of the proxy's own.
pub struct Failure(pub StatusCode, pub String);

impl Failure {
    pub fn of_server(error: impl std::fmt::Display) -> Self {
        Self(
            StatusCode::BAD_GATEWAY,
            format!("The egress proxy cannot reach the server: {error}."),
        )
    }
}

impl Permit {
    pub fn credentials(&self) -> impl Iterator<Item = &Credential> {
        let all = self.rules.credentials.iter();
        all.filter(|it| it.serves(&self.session.tenant))
    }

    pub fn lists(&self, url: &Url) -> bool {
        let host = url.host().zip(url.port_or_known_default());
        host.is_some_and(|(host, port)| self.rules.egress.names(&host, port))
    }

    /// `why` completes "because".
    pub async fn refuse(&self, url: &Url, why: &'static str) -> Failure {
        let host = headline(url.host_str().unwrap_or_default(), MAX_HOST_CHARS);
        let port = url.port_or_known_default().unwrap_or_default();
        let is_new = {
            let mut refused = self.refused.lock();
            refused.len() < MAX_RECORDED_REFUSALS && refused.insert((why, format!("{host}:{port}")))
        };
        if is_new {
            let record = AuditRecord {
                action: "egress.refused".to_owned(),
                actor: format!("agent:{}", self.agent),
                actor_tenant: self.session.tenant.clone(),
                tenant: self.session.tenant.clone(),
                session_key: Some(self.session.as_str().to_owned()),
                details: json!({"host": host, "port": port, "reason": why}),
            };
            let store = self.rules.store.clone();
            // In a task of its own, so that a command cannot avoid the record by hanging up.
            let recording = tokio::spawn(async move {
                if let Err(error) = store.audit(&record).await {
                    tracing::warn!("cannot record a refusal of the egress proxy: {error}");
                }
            });
            let _ = recording.await;
        }
        Failure(
            StatusCode::FORBIDDEN,
            format!("The egress proxy refuses {host}:{port}, because {why}."),
        )
    }

    /// For a URL that has been admitted. A look-up cannot be stopped, so it keeps `reserved` until it ends.
    pub async fn connect(&self, url: &Url, reserved: Arc<Reserved>) -> Result<TcpStream, Failure> {
        let url = url.clone();
        let lookup = tokio::task::spawn_blocking(move || {
            let _reserved = reserved;
            url.socket_addrs(|| None)
        });
        let addresses = lookup.await.map_err(Failure::of_server)?;
        let mut failure = io::Error::other("its name has no address");
        for address in addresses.map_err(Failure::of_server)? {
            match timeout(CONNECT_WAIT, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => {
                    let _ = stream.set_nodelay(true);
                    return Ok(stream);
                }
                Ok(Err(error)) => failure = error,
                Err(elapsed) => failure = elapsed.into(),
            }
        }
        Err(Failure::of_server(failure))
    }

    /// Made once, because it reads the system's certificates from disk.
    pub async fn connector(&self) -> Result<&TlsConnector, Failure> {
        let load = async || {
            let loaded = tokio::task::spawn_blocking(ClientConfig::with_platform_verifier).await;
            let mut config = loaded
                .map_err(Failure::of_server)?
                .map_err(Failure::of_server)?;
            // A resumed session would let a server link one tenant's request to another's.
            config.resumption = Resumption::disabled();
            Ok(Arc::new(config).into())
        };
        self.rules.connector.get_or_try_init(load).await
    }
}
