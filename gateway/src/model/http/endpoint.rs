//! A provider's address and credentials.

use std::net::Ipv4Addr;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use claw_config::{Api, ProviderConfig, is_loopback};
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use url::Url;

use crate::domain::ErrorKind;
use crate::model::errors::failure::Failure;

const DEFAULT_IDLE_SECONDS: u32 = 120;
/// Plain HTTP means the user's own hardware, which can take minutes to read a long prompt.
const LOCAL_IDLE_SECONDS: u32 = 600;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Below the 5 s after which Node, uvicorn and llama.cpp close an idle connection.
const LOCAL_POOL_IDLE_LIMIT: Duration = Duration::from_secs(4);
/// Redacting a shorter value would garble messages and protect nothing.
const MIN_SECRET_BYTES: usize = 3;

pub struct Endpoint {
    pub idle_limit: Duration,
    /// The API's root, such as `https://api.openai.com/v1`.
    url: Url,
    headers: HeaderMap,
    /// Sorted longest first, so that a secret which contains another is redacted whole.
    secrets: Vec<String>,
    /// Built on first use, since reading the CA certificates takes time and may fail.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Endpoint {
    pub fn new(api: Api, settings: &ProviderConfig) -> anyhow::Result<Self> {
        let url = api_root(api, settings.base_url.as_deref().unwrap_or_default())?;
        let mut secrets = secrets_of(&url);
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if api == Api::AnthropicMessages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let key = settings.api_key.as_ref().map(|key| key.expose().trim());
        let is_azure = api == Api::AzureResponses || url.path().contains("/openai/deployments/");
        let bearer = |key| ("authorization", format!("Bearer {key}"));
        let key_header = key.map(|key| match api {
            _ if settings.auth_header == Some(true) => bearer(key),
            Api::AnthropicMessages => ("x-api-key", key.to_owned()),
            // Azure's dated paths accept a bearer token only if it is Entra's, which is a JWT.
            _ if is_azure && !key.starts_with("eyJ") => ("api-key", key.to_owned()),
            _ => bearer(key),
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
            if let Some((_scheme, credential)) = text.split_once(' ') {
                secrets.push(credential.to_owned());
            }
            secrets.extend([text.escape_debug().to_string(), text]);
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let idle_seconds = settings.timeout_seconds.unwrap_or(match url.scheme() {
            "http" => LOCAL_IDLE_SECONDS,
            _ => DEFAULT_IDLE_SECONDS,
        });
        Ok(Self {
            idle_limit: Duration::from_secs(idle_seconds.into()),
            url,
            headers,
            secrets,
            client: OnceLock::new(),
        })
    }

    pub fn url(&self, path: &str) -> Url {
        self.at(self.url.path().trim_end_matches('/'), path)
    }

    /// `path` beside the API's `/v1`, where Ollama and llama.cpp have APIs of their own.
    pub fn server_url(&self, path: &str) -> Url {
        let root = self.url.path().trim_end_matches('/');
        self.at(root.trim_end_matches("/v1"), path)
    }

    fn at(&self, root: &str, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{root}{path}"));
        url
    }

    /// Plain HTTP is taken to mean a server on the user's own hardware.
    pub fn is_local(&self) -> bool {
        self.url.scheme() == "http"
    }

    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        match self.client.get_or_init(|| self.build_client()) {
            Ok(client) => Ok(client.request(method, url).headers(self.headers.clone())),
            Err(error) => {
                let problem = format!("cannot be called: {}", root_cause(error));
                Err(Failure::permanent(ErrorKind::Unknown, problem))
            }
        }
    }

    fn build_client(&self) -> reqwest::Result<Client> {
        let mut builder = Client::builder()
            .user_agent(concat!("claw-gateway/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_LIMIT)
            // A redirect would take the key's header to another host.
            .redirect(reqwest::redirect::Policy::none());
        if self.is_local() {
            builder = builder
                .tls_certs_only([])
                .pool_idle_timeout(LOCAL_POOL_IDLE_LIMIT);
        }
        if is_loopback(&self.url) {
            builder = builder.no_proxy();
        }
        builder.build()
    }

    /// The URL of `path`, without its credentials and query.
    pub fn address(&self, path: &str) -> String {
        let url = self.url(path);
        format!("{}{}", url.origin().ascii_serialization(), url.path())
    }

    /// `text` without this server's name, and without anything that looks like a URL or an address.
    pub fn without_addresses(&self, text: &str) -> String {
        let own = self.url.host_str().unwrap_or_default();
        let is_address = |word: &str| {
            let is_in_name = |c: char| c.is_ascii_alphanumeric() || ".-".contains(c);
            let has_port = word.rsplit_once(':').is_some_and(|(host, port)| {
                let digits = port.bytes().take_while(u8::is_ascii_digit).count();
                (2..=5).contains(&digits)
                    && host.contains(|c: char| c.is_ascii_alphabetic() || c == ']')
                    && !host.ends_with('"')
            });
            let is_host = |name: &str| {
                let name = name.trim_matches('.');
                (name.contains('.') && name.eq_ignore_ascii_case(own))
                    || name.parse::<Ipv4Addr>().is_ok()
                    || [".svc", ".local", ".internal"]
                        .iter()
                        .any(|it| name.ends_with(it))
            };
            word.contains("://") || has_port || word.split(|c| !is_in_name(c)).any(is_host)
        };
        let words = text
            .split(' ')
            .map(|word| if is_address(word) { "[address]" } else { word });
        Vec::from_iter(words).join(" ")
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

/// The innermost error. reqwest's outer errors say little, and quote the URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Google and Ollama are called at the paths of their OpenAI-compatible APIs.
fn api_root(api: Api, base: &str) -> anyhow::Result<Url> {
    let is_http = |url: &Url| matches!(url.scheme(), "http" | "https");
    let url = Url::parse(base).ok().filter(is_http);
    let mut url = url.context("the base URL must start with http:// or https://")?;
    let ends = ["/", "/chat/completions", "/responses", "/messages"];
    let path = ends
        .iter()
        .fold(url.path(), |path, end| path.trim_end_matches(end));
    let path = match api {
        Api::OpenAiCompletions | Api::OpenAiResponses => path.to_owned(),
        Api::AnthropicMessages | Api::Ollama => {
            let native = if api == Api::Ollama { "/api" } else { "/v1" };
            let server = path.trim_end_matches("/v1").trim_end_matches(native);
            format!("{server}/v1")
        }
        Api::Google if path.is_empty() => "/v1beta/openai".to_owned(),
        Api::Google => format!("{}/openai", path.trim_end_matches("/openai")),
        Api::AzureResponses => {
            let resource = path
                .split_once("/openai")
                .map_or(path.trim_end_matches("/v1"), |(it, _)| it);
            format!("{resource}/openai/v1")
        }
    };
    // Azure's `/openai/v1` refuses the dated versions.
    let is_dated = |query: &str| query.starts_with("api-version=20");
    if api == Api::AzureResponses && url.query().is_some_and(is_dated) {
        url.set_query(None);
    }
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
