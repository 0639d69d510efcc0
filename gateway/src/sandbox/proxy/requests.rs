//! One connection from a command: plain requests, a tunnel, or TLS that is opened to add a credential.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use url::{Position, Url};

use super::permit::{Failure, Permit};
use crate::shares::Reserved;

const BUFFER_BYTES: usize = 64 * 1024;
const NOT_LISTED: &str = "tools.egress.allow does not list it. Only an administrator can add it";
const OTHER_PATH: &str = "tools.egress admits only some of its paths";
const WOULD_ECHO: &str = "a TRACE request would show its credential";
/// These are about one connection, and are not passed on.
const HOP_HEADERS: [&str; 6] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

#[derive(Clone)]
pub struct Connection {
    pub permit: Arc<Permit>,
    pub reserved: Arc<Reserved>,
    /// Cancelled when the command's connection has ended.
    pub closed: CancellationToken,
}

/// What follows an accepted `CONNECT`.
enum Tunnel {
    To(TcpStream),
    Opened(Url),
}

impl Connection {
    pub async fn serve(&self, stream: TcpStream) -> anyhow::Result<()> {
        let accepted: Mutex<Option<(OnUpgrade, Tunnel)>> = Mutex::default();
        let slot = &accepted;
        let service = service_fn(move |mut request: Request<Incoming>| async move {
            if request.method() != Method::CONNECT {
                return respond(self.forward(&request.uri().to_string(), request).await);
            }
            let tunnel = self.tunnel(&format!("https://{}", request.uri())).await;
            respond(tunnel.map(|tunnel| {
                *slot.lock() = Some((hyper::upgrade::on(&mut request), tunnel));
                Response::default()
            }))
        });
        server()
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await?;
        let Some((upgrade, tunnel)) = accepted.into_inner() else {
            return Ok(());
        };
        let mut stream = TokioIo::new(upgrade.await?);
        match tunnel {
            Tunnel::To(mut server) => drop(copy_bidirectional(&mut stream, &mut server).await?),
            Tunnel::Opened(url) => {
                let authority = self
                    .permit
                    .rules
                    .authority
                    .get()
                    .expect("made before the command");
                let stream = authority.acceptor.accept(stream).await?;
                // Only the path is taken from a request, so none can name another host.
                let origin = &url[..Position::BeforePath];
                let service = service_fn(move |request: Request<Incoming>| async move {
                    let path = request.uri().path_and_query().map(|it| it.as_str());
                    let path = path.filter(|it| it.starts_with('/')).unwrap_or("/");
                    respond(self.forward(&format!("{origin}{path}"), request).await)
                });
                server()
                    .serve_connection(TokioIo::new(stream), service)
                    .await?;
            }
        }
        Ok(())
    }

    async fn tunnel(&self, target: &str) -> Result<Tunnel, Failure> {
        let (url, permit) = (parse(target)?, &self.permit);
        if permit
            .credentials()
            .any(|it| it.url.origin() == url.origin())
        {
            Ok(Tunnel::Opened(url))
        } else if permit.lists(&url) {
            permit
                .connect(&url, self.reserved.clone())
                .await
                .map(Tunnel::To)
        } else {
            Err(permit.refuse(&url, NOT_LISTED).await)
        }
    }

    /// A redirect goes back to the command, so no credential follows it.
    async fn forward(
        &self,
        target: &str,
        mut request: Request<Incoming>,
    ) -> Result<Response<Body>, Failure> {
        let (url, permit) = (parse(target)?, &self.permit);
        let covering = permit.credentials().filter(|it| it.covers(&url));
        let credential = covering.max_by_key(|it| it.url.path().len());
        let has_origin = permit
            .credentials()
            .any(|it| it.url.origin() == url.origin());
        let refusal = match credential {
            Some(_) => request
                .method()
                .as_str()
                .eq_ignore_ascii_case("TRACE")
                .then_some(WOULD_ECHO),
            None if permit.lists(&url) => None,
            None if has_origin => Some(OTHER_PATH),
            None => Some(NOT_LISTED),
        };
        if let Some(why) = refusal {
            return Err(permit.refuse(&url, why).await);
        }
        // The server gets the path that was checked, and the host that was admitted.
        *request.uri_mut() = url[Position::BeforePath..Position::AfterQuery]
            .parse()
            .map_err(|_| malformed())?;
        *request.version_mut() = Version::HTTP_11;
        let host = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]);
        let headers = request.headers_mut();
        remove_hop_headers(headers);
        headers.insert(HOST, host.map_err(|_| malformed())?);
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        headers.extend(credential.map(|it| it.headers.clone()).unwrap_or_default());

        let stream = permit.connect(&url, self.reserved.clone()).await?;
        if url.scheme() == "http" {
            return self.exchange(stream, request).await;
        }
        let name = ServerName::try_from(bare_host(&url)).map_err(|_| malformed())?;
        let stream = permit.connector().await?.connect(name, stream).await;
        self.exchange(stream.map_err(Failure::of_server)?, request)
            .await
    }

    async fn exchange(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Failure> {
        let mut client = hyper::client::conn::http1::Builder::new();
        let opening = client
            .max_buf_size(BUFFER_BYTES)
            .handshake(TokioIo::new(stream));
        let (mut sender, connection) = opening.await.map_err(Failure::of_server)?;
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(connection));
        let mut response = sender
            .send_request(request)
            .await
            .map_err(Failure::of_server)?;
        remove_hop_headers(response.headers_mut());
        Ok(response.map(Body::new))
    }
}

/// Without the brackets of an IPv6 address.
pub fn bare_host(url: &Url) -> String {
    url.host_str()
        .unwrap_or_default()
        .trim_matches(['[', ']'])
        .to_owned()
}

fn server() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder.max_buf_size(BUFFER_BYTES);
    builder
}

fn parse(target: &str) -> Result<Url, Failure> {
    let url = Url::parse(target).ok();
    url.filter(|it| matches!(it.scheme(), "http" | "https"))
        .ok_or_else(malformed)
}

fn malformed() -> Failure {
    let text = "The egress proxy takes CONNECT, and requests for a whole http:// or https:// URL.";
    Failure(StatusCode::BAD_REQUEST, text.to_owned())
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}

fn respond(result: Result<Response<Body>, Failure>) -> Result<Response<Body>, Infallible> {
    Ok(result.unwrap_or_else(|Failure(status, text)| {
        let mut response = Response::new(Body::from(text + "\n"));
        *response.status_mut() = status;
        response
    }))
}
