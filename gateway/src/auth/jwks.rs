//! An OpenID Connect provider's signing keys: discovered, cached, and fetched again when they rotate.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use claw_config::is_protected_url;
use jsonwebtoken::{DecodingKey, Header};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Error;

/// A key may still work for this long after the provider has withdrawn it.
const REFRESH_EVERY: Duration = Duration::from_secs(300);
/// Anyone can cause a fetch, by naming a key that does not exist.
const FETCH_PAUSE: Duration = Duration::from_secs(1);
const FETCH_LIMIT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub struct Jwks {
    issuer: String,
    pub http: reqwest::Client,
    /// The discovery document, once it has been fetched.
    metadata: RwLock<Option<Arc<Value>>>,
    keys: RwLock<Vec<Key>>,
    /// Held during a fetch, so that all who wait share the next one.
    last_fetch: Mutex<Option<Fetch>>,
}

#[derive(Clone, Copy)]
struct Fetch {
    began: Instant,
    succeeded: bool,
}

struct Key {
    id: Option<String>,
    /// Null if the provider does not tie the key to one.
    algorithm: Value,
    public: DecodingKey,
}

impl Key {
    fn from_jwk(jwk: &Value) -> Option<Self> {
        if jwk.get("use").is_some_and(|purpose| purpose != "sig") {
            return None;
        }
        Some(Self {
            id: jwk["kid"].as_str().map(str::to_owned),
            algorithm: jwk["alg"].clone(),
            public: DecodingKey::from_jwk(&Deserialize::deserialize(jwk).ok()?).ok()?,
        })
    }

    fn fits(&self, header: &Header) -> bool {
        (header.kid.is_none() || header.kid == self.id)
            && self.public.family() == header.alg.family()
            && (self.algorithm.is_null() || self.algorithm == json!(header.alg))
    }
}

impl Jwks {
    pub fn new(issuer: &str) -> reqwest::Result<Self> {
        // A redirect could lead away from TLS.
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        // Only loopback goes without TLS.
        if issuer.starts_with("http:") {
            http = http.no_proxy();
        }
        Ok(Self {
            issuer: issuer.to_owned(),
            http: http.build()?,
            metadata: RwLock::default(),
            keys: RwLock::default(),
            last_fetch: Mutex::default(),
        })
    }

    pub async fn keep_fresh(self: Arc<Self>) {
        loop {
            self.refresh().await;
            sleep(REFRESH_EVERY).await;
        }
    }

    pub async fn metadata(&self) -> Result<Arc<Value>, Error> {
        if self.metadata.read().is_none() {
            self.refresh().await;
        }
        let unknown =
            "the identity provider's settings cannot be fetched: the gateway's log says why";
        self.metadata
            .read()
            .clone()
            .ok_or(Error::Unavailable(unknown))
    }

    /// The keys that may have signed a token with this header.
    pub async fn keys_for(&self, header: &Header) -> Result<Vec<DecodingKey>, Error> {
        let cached = || -> Vec<_> {
            let keys = self.keys.read();
            let fitting = keys.iter().filter(|key| key.fits(header));
            fitting.map(|key| key.public.clone()).collect()
        };
        match cached() {
            keys if !keys.is_empty() => Ok(keys),
            _ if self.refresh().await => Ok(cached()),
            _ => Err(Error::Unavailable(
                "the identity provider's keys cannot be fetched",
            )),
        }
    }

    pub async fn check(&self) -> anyhow::Result<()> {
        let fetched = timeout(FETCH_LIMIT, self.fetch()).await;
        let keys = fetched.context("no answer").flatten()?;
        ensure!(!keys.is_empty(), "it has no key that can sign tokens");
        Ok(())
    }

    /// Whether a fetch that began after this call succeeded. If not, the old keys stay.
    async fn refresh(&self) -> bool {
        let asked = Instant::now();
        let mut last_fetch = self.last_fetch.lock().await;
        match *last_fetch {
            Some(fetch) if fetch.began > asked => return fetch.succeeded,
            Some(fetch) => sleep_until(fetch.began + FETCH_PAUSE).await,
            None => {}
        }
        let fetch = last_fetch.insert(Fetch {
            began: Instant::now(),
            succeeded: false,
        });
        let fetched = timeout(FETCH_LIMIT, self.fetch()).await;
        match fetched.context("no answer").flatten() {
            Ok(keys) => {
                *self.keys.write() = keys;
                fetch.succeeded = true;
            }
            Err(error) => tracing::warn!("cannot fetch the identity provider's keys: {error:#}"),
        }
        fetch.succeeded
    }

    async fn fetch(&self) -> anyhow::Result<Vec<Key>> {
        let base = self.issuer.trim_end_matches('/');
        let discovery = format!("{base}/.well-known/openid-configuration");
        let provider = self.document(&discovery).await?;
        ensure!(
            provider["issuer"] == self.issuer,
            "gateway.auth.oidc.issuer must be {:.200}",
            provider["issuer"].to_string()
        );
        let url = provider["jwks_uri"].as_str();
        let url = url.filter(|url| is_protected_url(url));
        let url = url.context("it has no https jwks_uri")?;
        let set = self.document(url).await?;
        let keys = set["keys"].as_array().context("its JWKS has no keys")?;
        *self.metadata.write() = Some(Arc::new(provider));
        // A key of a kind that we cannot use is skipped.
        Ok(keys.iter().filter_map(Key::from_jwk).collect())
    }

    async fn document(&self, url: &str) -> anyhow::Result<Value> {
        let response = self.http.get(url).send().await?;
        let status = response.status();
        let path = response.url().path();
        ensure!(status.is_success(), "{path} gave {status}");
        read_json(response).await
    }
}

pub async fn read_json(mut response: reqwest::Response) -> anyhow::Result<Value> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_DOCUMENT_BYTES, "its answer is over 1 MiB");
    }
    serde_json::from_slice(&body).context("its answer is not JSON")
}
