//! Gets a URL's response, and connects only to addresses that `egress` has admitted.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::{io, iter};

use claw_config::ToolsConfig;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, LOCATION};
use reqwest::{Client, Response, redirect};
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::sync::OnceCell;
use url::Url;

use super::body::Body;
use crate::egress::Egress;
use crate::shares::Reserved;

const DEFAULT_RESPONSE_BYTES: u32 = 750_000;
const MAX_RESPONSE_BYTES: u32 = 10_000_000;
const DEFAULT_REDIRECTS: u32 = 3;
const MAX_URL_BYTES: usize = 8192;
const USER_AGENT: &str = concat!("claw-gateway/", env!("CARGO_PKG_VERSION"));
const ACCEPTED_TYPES: &str = "text/markdown, text/html;q=0.9, */*;q=0.1";
/// One text for both causes, so that nobody can find out which internal names exist.
const NO_ADDRESS: &str = "its host has no public address. Either the name cannot be found, or it \
    is in a private network and tools.egress.allow does not list it";

pub struct Downloader {
    pub max_bytes: usize,
    max_redirects: u32,
    user_agent: String,
    egress: Egress,
    tls: OnceCell<ClientConfig>,
}

/// The errors here are text for the model. None has an address, or where a redirect leads.
impl Downloader {
    pub fn new(config: &ToolsConfig) -> Self {
        let fetch = &config.web.fetch;
        let max_bytes = fetch.max_response_bytes.unwrap_or(DEFAULT_RESPONSE_BYTES);
        Self {
            max_bytes: max_bytes.min(MAX_RESPONSE_BYTES) as usize,
            max_redirects: fetch.max_redirects.unwrap_or(DEFAULT_REDIRECTS),
            user_agent: (fetch.user_agent.as_deref().map_or(USER_AGENT, str::trim)).to_owned(),
            egress: Egress::new(&config.egress),
            tls: OnceCell::new(),
        }
    }

    /// Also gives the URL that the redirects ended at.
    pub async fn get(&self, mut url: Url, reserved: &Arc<Reserved>) -> Result<(Url, Body), String> {
        let mut subject = "The URL";
        for _ in 0..=self.max_redirects {
            let addresses = self.admit(&url, reserved).await;
            let addresses = addresses.map_err(|why| format!("{subject} is not fetched: {why}."))?;
            let response = self.request(&url, addresses).await?;
            let status = response.status();
            if status.is_success() {
                return Ok((url, self.read(response).await?));
            }
            let location = response.headers().get(LOCATION);
            let Some(location) = location.filter(|_| status.is_redirection()) else {
                let reason = status.canonical_reason().unwrap_or("an unknown status");
                return Err(format!(
                    "The server answered {}: {reason}.",
                    status.as_u16()
                ));
            };
            let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
            url = next.map_err(|_| "The server redirects to something that is no URL.")?;
            subject = "The URL redirects to another, which";
        }
        let most = self.max_redirects;
        Err(format!("The URL redirects more than {most} times."))
    }

    async fn admit(
        &self,
        url: &Url,
        reserved: &Arc<Reserved>,
    ) -> Result<Vec<SocketAddr>, &'static str> {
        let ("http" | "https", Some(host), Some(port)) =
            (url.scheme(), url.host(), url.port_or_known_default())
        else {
            return Err("it does not start with http:// or https://");
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it has a user's name or a password");
        }
        if url.as_str().len() > MAX_URL_BYTES {
            return Err("it is too long");
        }
        let addresses = self.egress.addresses(&host, port, reserved.clone()).await;
        match addresses.is_empty() {
            true => Err(NO_ADDRESS),
            false => Ok(addresses),
        }
    }

    /// Each request has a client of its own, so no connection outlives a call or serves two tenants.
    async fn request(&self, url: &Url, addresses: Vec<SocketAddr>) -> Result<Response, String> {
        let builder = Client::builder()
            .dns_resolver(Admitted(addresses))
            // A proxy would look the name up again.
            .no_proxy()
            .redirect(redirect::Policy::none())
            .http1_only()
            .user_agent(&self.user_agent);
        let builder = match url.scheme() {
            "https" => builder.tls_backend_preconfigured(self.tls().await?.clone()),
            _ => builder.tls_certs_only([]),
        };
        let request = builder.build().map_err(describe)?.get(url.clone());
        let request = request.header(ACCEPT, ACCEPTED_TYPES);
        let sent = request.header(ACCEPT_ENCODING, "gzip").send().await;
        sent.map_err(describe)
    }

    /// Made once, because it reads the system's certificates from disk.
    async fn tls(&self) -> Result<&ClientConfig, String> {
        let load = async || {
            let loaded = tokio::task::spawn_blocking(ClientConfig::with_platform_verifier).await;
            let Ok(Ok(mut config)) = loaded else {
                return Err("The gateway cannot load its system's root certificates.".to_owned());
            };
            // A resumed session would let a server link one tenant's request to another's.
            config.resumption = Resumption::disabled();
            Ok(config)
        };
        self.tls.get_or_try_init(load).await
    }

    async fn read(&self, mut response: Response) -> Result<Body, String> {
        let mut body = Body::new(response.headers(), self.max_bytes)?;
        while !body.is_cut()
            && let Some(chunk) = response.chunk().await.map_err(describe)?
        {
            body.push(&chunk);
        }
        Ok(body)
    }
}

pub fn parse_url(text: &str) -> Result<Url, String> {
    Url::parse(text).map_err(|error| {
        format!("The URL is not valid: {error}. Give a whole one, with http:// or https://.")
    })
}

/// Answers in place of DNS.
struct Admitted(Vec<SocketAddr>);

impl Resolve for Admitted {
    fn resolve(&self, _: Name) -> Resolving {
        let addresses: Addrs = Box::new(self.0.clone().into_iter());
        Box::pin(async { Ok(addresses) })
    }
}

/// The errors' own texts can have addresses, and names that the server chose.
fn describe(error: reqwest::Error) -> String {
    let causes = iter::successors(error.source(), |&cause| {
        match cause.downcast_ref::<io::Error>() {
            // Its `source` skips the error that it wraps.
            Some(io) => io.get_ref().map(|inner| inner as &dyn Error),
            None => cause.source(),
        }
    });
    let text = match causes
        .last()
        .and_then(|it| it.downcast_ref::<rustls::Error>())
    {
        Some(rustls::Error::InvalidCertificate(_)) => {
            "The server's certificate is not trusted, has expired, or is for another name."
        }
        Some(_) => "The TLS connection to the server failed.",
        None if error.is_connect() => "The server cannot be reached.",
        None => "The server's response broke off, or is not HTTP.",
    };
    text.to_owned()
}
