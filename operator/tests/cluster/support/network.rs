//! Network connections between the test process and the pods.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use claw_protocol::client::Credential;
use claw_tests::{Client, PrivateCa, Process, model};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy_bidirectional,
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;

use super::commands::{option, until};
use super::namespace::Namespace;

/// Serves until the test's runtime ends.
async fn listen<F>(host: &str, serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind((host, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    address
}

/// A `spec.config` with the scripted model, which pods reach through this machine's address.
pub async fn scripted_model() -> Value {
    let url = url::Url::parse(&model::url_for("cluster")).unwrap();
    let target = url.socket_addrs(|| None).unwrap()[0];
    let host = option("HOST_ADDRESS");
    let address = listen(&host, move |mut pod| async move {
        let mut model = TcpStream::connect(target).await?;
        copy_bidirectional(&mut pod, &mut model).await.map(drop)
    });
    let base_url = format!("http://{}{}", address.await, url.path());
    json!({
        "models": {"providers": {"test": {"baseUrl": base_url, "models": [{"id": "scripted"}]}}},
        "agents": {"defaults": {"model": "test/scripted"}},
    })
}

/// A loopback port that leads to the ingress controller. A browser finds it under any name that ends in `.localhost`.
pub async fn ingress_port() -> u16 {
    let address = listen("127.0.0.1", |mut client| async move {
        let mut ingress = TcpStream::connect((option("INGRESS_ADDRESS"), 80)).await?;
        copy_bidirectional(&mut client, &mut ingress)
            .await
            .map(drop)
    });
    address.await.port()
}

/// Connects to a host behind the ingress controller, without a DNS entry.
#[derive(Clone)]
pub struct Route {
    host: &'static str,
    tls: Option<TlsConnector>,
    origin: Option<&'static str>,
}

impl Route {
    pub fn plain(host: &'static str) -> Self {
        Self {
            host,
            tls: None,
            origin: None,
        }
    }

    /// Connects over TLS, trusting only `authority`.
    pub fn secure(host: &'static str, authority: &PrivateCa) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_file(authority.file("ca.pem")).unwrap())
            .unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = rustls::ClientConfig::builder_with_provider(provider.into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let tls = Some(Arc::new(config.with_no_client_auth()).into());
        Self {
            tls,
            ..Self::plain(host)
        }
    }

    /// Connects as a browser would from a page of `origin`.
    pub fn with_origin(&self, origin: &'static str) -> Self {
        Self {
            origin: Some(origin),
            ..self.clone()
        }
    }

    /// A loopback URL that forwards to the host.
    pub async fn url(&self) -> String {
        let route = self.clone();
        let address = listen("127.0.0.1", move |client| route.clone().serve(client));
        format!("ws://{}", address.await)
    }

    async fn serve(self, client: TcpStream) -> io::Result<()> {
        let port = if self.tls.is_some() { 443 } else { 80 };
        let ingress = TcpStream::connect((option("INGRESS_ADDRESS"), port)).await?;
        match &self.tls {
            Some(tls) => {
                self.join(
                    client,
                    tls.connect(self.host.try_into().unwrap(), ingress).await?,
                )
                .await
            }
            None => self.join(client, ingress).await,
        }
    }

    async fn join(
        &self,
        client: TcpStream,
        mut ingress: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut client = BufReader::new(client);
        let (mut head, mut line) = (String::new(), String::new());
        while client.read_line(&mut line).await? > 0 && !line.to_lowercase().starts_with("host:") {
            head += &std::mem::take(&mut line);
        }
        head += &format!("Host: {}\r\n", self.host);
        head.extend(self.origin.map(|origin| format!("Origin: {origin}\r\n")));
        ingress.write_all(head.as_bytes()).await?;
        copy_bidirectional(&mut client, &mut ingress)
            .await
            .map(drop)
    }
}

pub async fn try_connect(url: &str, token: &str) -> Result<Client, String> {
    let credential = Some(Credential::Token(token.into()));
    let client = Client::connect(url, |options| options.credential = credential).await;
    client.map_err(|error| format!("{url}: {error}"))
}

/// Retries, since an ingress controller learns of a route some time after it was made.
pub async fn connect(url: &str, token: &str) -> Client {
    until(async || try_connect(url, token).await).await
}

/// Connects to a gateway with its generated token, through `kubectl port-forward`.
pub async fn port_forward(namespace: &Namespace, gateway: &str) -> (Client, Process) {
    let line = format!("port-forward --address 127.0.0.1 service/{gateway} :18789");
    let process = Process::spawn(namespace.command(&line).as_std_mut());
    process.prints(" -> ").await;
    let url = format!("ws://{}", process.stdout().split(' ').nth(2).unwrap());
    let token = namespace
        .secret_value(&format!("{gateway}-token"), "token")
        .await;
    (connect(&url, &token).await, process)
}
