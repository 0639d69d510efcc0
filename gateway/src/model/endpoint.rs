//! A provider's address and credentials.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use claw_config::{Api, ProviderConfig, is_loopback};
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder};
use url::Url;

use super::error::{Failure, FailureKind};

const DEFAULT_IDLE_SECONDS: u32 = 120;
/// Plain HTTP means the user's own hardware, which can take minutes to read a long prompt.
const LOCAL_IDLE_SECONDS: u32 = 600;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Below the 5 s after which Node, uvicorn and llama.cpp close an idle connection.
const LOCAL_POOL_IDLE_LIMIT: Duration = Duration::from_secs(4);
/// Hiding anything shorter would garble messages and protect nothing.
const MIN_SECRET_BYTES: usize = 3;

pub struct Endpoint {
    pub api: Api,
    pub idle_limit: Duration,
    url: Url,
    headers: HeaderMap,
    /// Longest first, so that no secret is hidden in part.
    secrets: Vec<String>,
    /// Built on first use, since reading the CA certificates takes time and may fail.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Endpoint {
    pub fn new(api: Api, settings: &ProviderConfig) -> anyhow::Result<Self> {
        let url = request_url(api, settings.base_url.as_deref().unwrap_or_default())?;
        let mut secrets = secrets_of(&url);
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if api == Api::AnthropicMessages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let key = settings.api_key.as_ref().map(|key| key.expose().trim());
        let key_header = key.map(|key| match api {
            Api::OpenAiCompletions => ("authorization", format!("Bearer {key}")),
            Api::AnthropicMessages => ("x-api-key", key.to_owned()),
        });
        let extra = settings
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.expose().trim().to_owned()));
        for (name, text) in key_header.into_iter().chain(extra) {
            let name =
                HeaderName::try_from(name).with_context(|| format!("the header {name:?}"))?;
            let mut value = HeaderValue::try_from(&text).with_context(|| {
                format!("the API key or header {name} has a character that HTTP cannot carry")
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
            secrets.extend(
                text.split_once(' ')
                    .map(|(_scheme, credential)| credential.to_owned()),
            );
            secrets.extend([text.escape_debug().to_string(), text]);
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let default_idle_seconds = if url.scheme() == "http" {
            LOCAL_IDLE_SECONDS
        } else {
            DEFAULT_IDLE_SECONDS
        };
        let idle_limit = Duration::from_secs(
            settings
                .timeout_seconds
                .unwrap_or(default_idle_seconds)
                .into(),
        );
        Ok(Self {
            api,
            idle_limit,
            url,
            headers,
            secrets,
            client: OnceLock::new(),
        })
    }

    pub fn post(&self) -> Result<RequestBuilder, Failure> {
        match self.client.get_or_init(|| self.build_client()) {
            Ok(client) => Ok(client.post(self.url.clone()).headers(self.headers.clone())),
            Err(error) => {
                let what = format!("cannot be called: {}", root_cause(error));
                Err(Failure::lasting(FailureKind::Unknown, what))
            }
        }
    }

    fn build_client(&self) -> reqwest::Result<Client> {
        let mut builder = Client::builder()
            .user_agent(concat!("claw-gateway/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_LIMIT)
            // A redirect would take the key's header to another host.
            .redirect(reqwest::redirect::Policy::none());
        if self.url.scheme() == "http" {
            builder = builder
                .tls_certs_only([])
                .pool_idle_timeout(LOCAL_POOL_IDLE_LIMIT);
        }
        if is_loopback(&self.url) {
            builder.no_proxy()
        } else {
            builder
        }
        .build()
    }

    /// The URL without its credentials and query.
    pub fn address(&self) -> String {
        format!(
            "{}{}",
            self.url.origin().ascii_serialization(),
            self.url.path()
        )
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

/// The outer layers of a reqwest error say little, and quote the URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn request_url(api: Api, base: &str) -> anyhow::Result<Url> {
    let Some(mut url) = Url::parse(base)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
    else {
        bail!("the base URL must start with http:// or https://");
    };
    let path = url.path().trim_end_matches('/');
    let path = match api {
        Api::OpenAiCompletions => format!(
            "{}/chat/completions",
            path.trim_end_matches("/chat/completions")
        ),
        Api::AnthropicMessages => format!(
            "{}/v1/messages",
            path.trim_end_matches("/messages").trim_end_matches("/v1")
        ),
    };
    url.set_path(&path);
    Ok(url)
}

/// A URL's credentials and query values, in each form that a server could echo.
fn secrets_of(url: &Url) -> Vec<String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = (url.username(), url.password().unwrap_or_default());
    let pairs = url.query().unwrap_or_default().split('&');
    let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let mut secrets: Vec<_> = values
        .chain([user, password])
        .flat_map(|text| [text.to_owned(), decode(text)])
        .collect();
    if !user.is_empty() || !password.is_empty() {
        secrets.push(BASE64_STANDARD.encode(decode(&format!("{user}:{password}"))));
    }
    secrets
}
