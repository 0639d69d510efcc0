//! What went wrong with a provider, and whether it is worth another try.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

/// How OpenAI, Anthropic, llama.cpp, vLLM and their kin say that a prompt is too long.
const OVERFLOW_PHRASES: [&str; 12] = [
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum model length",
    "maximum prompt length",
    "input token count",
];
const REFUSAL_PHRASES: [&str; 2] = ["content_filter", "content_policy"];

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
}

/// The failure of one attempt.
#[derive(Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub http_status: Option<u16>,
    /// May quote the provider, and so hold secrets.
    pub what: String,
    pub may_pass: bool,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn lasting(kind: FailureKind, what: impl Into<String>) -> Self {
        Self {
            kind,
            http_status: None,
            what: what.into(),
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
        let said =
            serde_json::from_str(body).map_or_else(|_| body.to_owned(), |json| message_of(&json));
        let what = match said.trim() {
            "" => format!("answered HTTP {status}"),
            said => format!("answered HTTP {status}: {said}"),
        };
        let failure = Self::classified(Some(status), body, what);
        let may_pass = match header(headers, "x-should-retry") {
            Some("true") => true,
            Some("false") => false,
            _ => failure.may_pass,
        };
        Self {
            http_status: Some(status),
            may_pass,
            retry_after: retry_after(headers),
            ..failure
        }
    }

    /// An error object that came under HTTP 200.
    pub fn of_event(error: &Value) -> Self {
        let code = error["code"]
            .as_u64()
            .and_then(|code| u16::try_from(code).ok());
        let status =
            code.filter(|code| (400..600).contains(code))
                .or(match error["type"].as_str() {
                    Some(
                        "invalid_request_error"
                        | "authentication_error"
                        | "permission_error"
                        | "not_found_error",
                    ) => Some(400),
                    Some("rate_limit_error") => Some(429),
                    _ => None,
                });
        Self::classified(
            status,
            &error.to_string(),
            format!("reported an error: {}", message_of(error)),
        )
    }

    fn classified(status: Option<u16>, body: &str, what: String) -> Self {
        let body = body.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
        match status {
            Some(429) if says(&["insufficient_quota"]) => {
                Self::lasting(FailureKind::RateLimit, what)
            }
            Some(429) => Self::passing(FailureKind::RateLimit, what),
            Some(413) => Self::lasting(FailureKind::ContextLength, what),
            _ if says(&OVERFLOW_PHRASES) => Self::lasting(FailureKind::ContextLength, what),
            _ if says(&REFUSAL_PHRASES) => Self::lasting(FailureKind::Refusal, what),
            Some(408 | 504) => Self::passing(FailureKind::Timeout, what),
            Some(409 | 500..) | None => Self::passing(FailureKind::Unknown, what),
            Some(_) => Self::lasting(FailureKind::Unknown, what),
        }
    }

    /// Whether the provider turned the request down with one of these words.
    pub fn objects_to(&self, words: &[&str]) -> bool {
        // llama.cpp reports a chat template's objection as 500.
        let is_objection =
            self.kind == FailureKind::Unknown && matches!(self.http_status, Some(400 | 422 | 500));
        let what = self.what.to_lowercase();
        is_objection && words.iter().any(|word| what.contains(word))
    }
}

fn message_of(json: &Value) -> String {
    let places = [
        "/error/message",
        "/0/error/message",
        "/message",
        "/error",
        "/detail",
        "",
    ];
    let found = places
        .iter()
        .find_map(|place| json.pointer(place)?.as_str());
    found.map_or_else(|| json.to_string(), str::to_owned)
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
