//! Slack's Web API.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use claw_config::{Secret, SlackConfig};
use parking_lot::Mutex;
use reqwest::{Client, StatusCode, header, redirect};
use serde_json::Value;
use url::Url;

use super::metrics::{METRICS, count};
use crate::domain::Error;

const CALL_LIMIT: Duration = Duration::from_secs(15);
const LONGEST_RETRY_AFTER: u64 = 3600;
/// Waiting, or the operator, may mend these. Slack's other errors are about the call itself.
const PASSING_ERRORS: [&str; 10] = [
    "account_inactive",
    "fatal_error",
    "internal_error",
    "invalid_auth",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "token_expired",
    "token_revoked",
];

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The call had no effect.
    #[error("Slack limits the rate of {0}")]
    Limited(&'static str),
    /// It may succeed later. It may also have had its effect.
    #[error("{0}")]
    Unavailable(String),
    #[error("Slack refuses {0}: {1}")]
    Refused(&'static str, String),
}

pub type Called<T> = Result<T, Failure>;

/// A call to the gateway's own service fails only for the moment, where this is used.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::Unavailable(format!(
            "Slack cannot be reached: {:#}",
            anyhow::Error::from(error.without_url())
        ))
    }
}

pub struct Api {
    pub http: Client,
    base: Url,
    pub bot_token: Secret,
    limited_until: Mutex<HashMap<&'static str, Instant>>,
}

impl Api {
    pub fn new(config: &SlackConfig) -> anyhow::Result<Self> {
        let base = Url::parse(&format!("{}/", config.api_url()))?;
        // A redirect could take the token, or a file, to another host.
        let mut http = Client::builder().redirect(redirect::Policy::none());
        if claw_config::is_loopback(&base) {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.timeout(CALL_LIMIT).build()?,
            base,
            bot_token: (config.bot_token.clone())
                .ok_or_else(|| anyhow::anyhow!("channels.slack.botToken is not set"))?,
            limited_until: Mutex::default(),
        })
    }

    pub async fn call(&self, method: &'static str, arguments: Value) -> Called<Value> {
        self.call_with(&self.bot_token, method, arguments).await
    }

    /// Fails at once while an earlier answer's `Retry-After` lasts.
    pub async fn call_with(
        &self,
        token: &Secret,
        method: &'static str,
        arguments: Value,
    ) -> Called<Value> {
        if self.is_limited(method) {
            return Err(Failure::Limited(method));
        }
        let answer = self.exchange(token, method, arguments).await;
        let outcome = match &answer {
            Ok(_) => "ok",
            Err(Failure::Limited(_)) => "limited",
            Err(Failure::Refused(..)) => "refused",
            Err(Failure::Unavailable(_)) => "failed",
        };
        count(&METRICS.calls, outcome);
        answer
    }

    pub fn is_limited(&self, method: &str) -> bool {
        self.limited_until
            .lock()
            .get(method)
            .is_some_and(|until| Instant::now() < *until)
    }

    async fn exchange(
        &self,
        token: &Secret,
        method: &'static str,
        arguments: Value,
    ) -> Called<Value> {
        // Every method takes a form, and only some take JSON.
        let form = Vec::from_iter(arguments.as_object().into_iter().flatten().filter_map(
            |(name, value)| match value {
                Value::Null => None,
                Value::String(text) => Some((name, text.clone())),
                other => Some((name, other.to_string())),
            },
        ));
        let request = self.http.post(format!("{}{method}", self.base));
        let response = request
            .bearer_auth(token.expose())
            .form(&form)
            .send()
            .await?;
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            let seconds = response.headers().get(header::RETRY_AFTER);
            let seconds = seconds
                .and_then(|it| it.to_str().ok()?.parse().ok())
                .unwrap_or(30);
            let until = Instant::now() + Duration::from_secs(LONGEST_RETRY_AFTER.min(seconds));
            self.limited_until.lock().insert(method, until);
            return Err(Failure::Limited(method));
        }
        let answer: Value = response.error_for_status()?.json().await?;
        if answer["ok"] == true {
            return Ok(answer);
        }
        let error = text(&answer["error"]);
        Err(match PASSING_ERRORS.contains(&error) {
            true => Failure::Unavailable(format!("Slack fails {method}: {error}")),
            false => Failure::Refused(method, error.to_owned()),
        })
    }

    /// The URL, if it is on the API's host or, over TLS, on one below that.
    pub fn own_url(&self, url: &str) -> Option<Url> {
        let url = Url::parse(url).ok()?;
        let is_below = |domain| {
            url.domain()
                .is_some_and(|it| it.ends_with(&format!(".{domain}")))
        };
        let is_own = match url.scheme() {
            "https" | "wss" if self.base.domain().is_some_and(is_below) => true,
            "ws" => self.base.scheme() == "http" && url.authority() == self.base.authority(),
            _ => url.origin() == self.base.origin(),
        };
        is_own.then_some(url)
    }
}

/// A field that is missing counts as empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
