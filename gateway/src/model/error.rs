//! What went wrong with a provider, and whether it is worth another try.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use super::wording;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Timeout,
    RateLimit,
    ContextLength,
    Refusal,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub kind: FailureKind,
    /// One bounded line without secrets, fit for clients and logs.
    pub message: String,
    /// The provider objected to what the request holds, so one that holds less might pass.
    pub is_objection: bool,
}

/// The failure of one attempt.
#[derive(Debug)]
pub struct Failure {
    pub kind: FailureKind,
    /// The HTTP status, or the one that an error under HTTP 200 stands for.
    pub status: Option<u16>,
    /// May quote the provider, and so hold secrets.
    pub what: String,
    /// The provider's own words, in lower case.
    pub said: String,
    pub may_pass: bool,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn lasting(kind: FailureKind, what: impl Into<String>) -> Self {
        Self {
            kind,
            status: None,
            what: what.into(),
            said: String::new(),
            may_pass: false,
            retry_after: None,
        }
    }

    pub fn passing(kind: FailureKind, what: impl Into<String>) -> Self {
        Self {
            may_pass: true,
            ..Self::lasting(kind, what)
        }
    }

    pub fn of_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        // Some servers send an error as the one event of a stream.
        let json = serde_json::from_str(body.trim().trim_start_matches("data:")).ok();
        let message = json.as_ref().and_then(wording::message_of);
        let message = message.as_deref().unwrap_or(body).trim();
        let what = match message {
            "" => format!("answered HTTP {status}"),
            message => format!("answered HTTP {status}: {message}"),
        };
        let failure = Self::classified(Some(status), message, body, what);
        let may_pass = match header(headers, "x-should-retry") {
            Some("true") => true,
            Some("false") => false,
            _ => failure.may_pass,
        };
        Self {
            may_pass,
            retry_after: retry_after(headers),
            ..failure
        }
    }

    /// An error that came under HTTP 200.
    pub fn of_event(json: &Value) -> Self {
        let error = json
            .get("error")
            .filter(|it| it.is_object())
            .unwrap_or(json);
        let status = ["code", "status", "status_code", "type"]
            .iter()
            .find_map(|key| match &error[key] {
                Value::String(kind) => match kind.as_str() {
                    "invalid_request_error" | "invalid_prompt" => Some(400),
                    "authentication_error" | "permission_error" | "invalid_api_key" => Some(401),
                    "not_found_error" => Some(404),
                    _ => None,
                },
                code => u16::try_from(code.as_u64()?)
                    .ok()
                    .filter(|it| (400..600).contains(it)),
            });
        let body = json.to_string();
        let message = wording::message_of(json).unwrap_or_else(|| body.clone());
        Self::classified(
            status,
            &message,
            &body,
            format!("reported an error: {message}"),
        )
    }

    fn classified(status: Option<u16>, message: &str, body: &str, what: String) -> Self {
        use FailureKind::*;
        let (said, body) = (message.to_lowercase(), body.to_lowercase());
        let (kind, may_pass) = match status {
            _ if wording::is_over_minute_limit(&said) => (ContextLength, false),
            Some(429) => (RateLimit, !wording::is_unpaid(&body)),
            Some(413) => (ContextLength, false),
            Some(401..=403) => (Unknown, false),
            Some(408 | 504) => (Timeout, true),
            None | Some(400) if wording::is_unpaid(&said) => (RateLimit, false),
            _ if wording::is_rate_limit(&body) => (RateLimit, true),
            _ if wording::is_overflow(&body) => (ContextLength, false),
            None | Some(400 | 422 | 500) if wording::suggests_overflow(&said) => {
                (ContextLength, false)
            }
            _ if wording::is_refusal(&body) => (Refusal, false),
            Some(409 | 500..) | None => (Unknown, true),
            Some(_) => (Unknown, false),
        };
        Self {
            status,
            said,
            may_pass,
            ..Self::lasting(kind, what)
        }
    }

    pub fn is_objection(&self) -> bool {
        match self.kind {
            FailureKind::Refusal => true,
            FailureKind::Unknown => matches!(self.status, Some(400 | 422)),
            _ => false,
        }
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name: &str, per_second: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    number("retry-after-ms", 1000.0)
        .or_else(|| number(RETRY_AFTER.as_str(), 1.0))
        .or_else(|| {
            let date = httpdate::parse_http_date(header(headers, RETRY_AFTER.as_str())?).ok()?;
            date.duration_since(SystemTime::now()).ok()
        })
}
