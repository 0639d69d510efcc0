//! A provider's errors, and whether trying again may help.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use super::phrases::{self, OVERFLOW_PHRASES, RATE_WORDS, REFUSAL_WORDS, UNPAID_WORDS, has_any};
use crate::domain::ErrorKind;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct ModelError {
    pub kind: ErrorKind,
    /// For users. Each of these three is one bounded line without secrets. This one has no address.
    pub message: String,
    /// For the log. It has the address, and none of the provider's words that could quote the request.
    pub cause: String,
    /// It has both, and is for a request that held nobody's text.
    pub details: String,
    /// The provider rejected the request's content, so a request with less of it might succeed.
    pub is_rejection: bool,
}

/// The failure of one attempt.
#[derive(Debug)]
pub struct Failure {
    pub kind: ErrorKind,
    /// The HTTP status, or the one that an error under HTTP 200 stands for.
    pub status: Option<u16>,
    /// Completes "The model …". It may quote the provider, and so hold secrets.
    pub problem: String,
    /// Where the request went and what the network said, if that may be the fault.
    pub place: Option<String>,
    /// The provider's error message, in lower case.
    pub error_text: String,
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn permanent(kind: ErrorKind, problem: impl Into<String>) -> Self {
        Self {
            kind,
            status: None,
            problem: problem.into(),
            place: None,
            error_text: String::new(),
            is_transient: false,
            retry_after: None,
        }
    }

    pub fn transient(problem: impl Into<String>) -> Self {
        Self {
            is_transient: true,
            ..Self::permanent(ErrorKind::Unknown, problem)
        }
    }

    pub fn timeout(problem: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Timeout,
            ..Self::transient(problem)
        }
    }

    pub fn of_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        // Some servers send an error as the one event of a stream.
        let json = serde_json::from_str(body.trim().trim_start_matches("data:")).ok();
        let message = json.as_ref().and_then(phrases::message_of);
        let message = message.as_deref().unwrap_or(body).trim();
        let problem = match message {
            "" => format!("answered HTTP {status}"),
            message => format!("answered HTTP {status}: {message}"),
        };
        let mut failure = Self::classified(Some(status), message, body, problem);
        let should_retry = header(headers, "x-should-retry").and_then(|it| it.parse().ok());
        failure.is_transient = should_retry.unwrap_or(failure.is_transient);
        failure.retry_after = retry_after(headers);
        failure
    }

    /// An error that came under HTTP 200.
    pub fn of_event(json: &Value) -> Self {
        let nested = json.get("error").filter(|it| it.is_object());
        let error = nested.unwrap_or(json);
        let mut keys = ["code", "status", "status_code", "type"].into_iter();
        let status = keys.find_map(|key| match error[key].as_str() {
            Some("invalid_request_error" | "invalid_prompt") => Some(400),
            Some("authentication_error" | "permission_error" | "invalid_api_key") => Some(401),
            Some("not_found_error") => Some(404),
            _ => error[key].as_u64().filter(|it| (400..600).contains(it)),
        });
        let body = json.to_string();
        let message = phrases::message_of(json).unwrap_or_else(|| body.clone());
        let problem = format!("reported an error: {message}");
        Self::classified(status.map(|it| it as u16), &message, &body, problem)
    }

    fn classified(status: Option<u16>, message: &str, body: &str, problem: String) -> Self {
        use ErrorKind::*;
        let (error_text, body) = (message.to_lowercase(), body.to_lowercase());
        let (kind, is_transient) = match status {
            _ if phrases::is_over_minute_limit(&error_text) => (ContextLength, false),
            Some(429) => (RateLimit, !has_any(&body, UNPAID_WORDS)),
            Some(413) => (ContextLength, false),
            Some(401..=403) => (Unknown, false),
            Some(408 | 504) => (Timeout, true),
            None | Some(400) if has_any(&error_text, UNPAID_WORDS) => (RateLimit, false),
            _ if has_any(&body, RATE_WORDS) => (RateLimit, true),
            _ if has_any(&body, OVERFLOW_PHRASES) => (ContextLength, false),
            None | Some(400 | 422 | 500) if phrases::suggests_overflow(&error_text) => {
                (ContextLength, false)
            }
            _ if has_any(&body, REFUSAL_WORDS) => (Refusal, false),
            Some(409 | 500..) | None => (Unknown, true),
            Some(_) => (Unknown, false),
        };
        Self {
            status,
            error_text,
            is_transient,
            ..Self::permanent(kind, problem)
        }
    }

    pub fn at(self, place: String) -> Self {
        Self {
            place: Some(place),
            ..self
        }
    }

    /// The problem, without any words of the provider's that could quote the request.
    pub fn problem_for_log(&self) -> &str {
        match (self.status, self.problem.split_once(": ")) {
            (Some(401..=405 | 408 | 429 | 502..=504), _) | (_, None) => &self.problem,
            (_, Some((own_words, _))) => own_words,
        }
    }

    pub fn is_rejection(&self) -> bool {
        match self.kind {
            ErrorKind::Refusal => true,
            ErrorKind::Unknown => matches!(self.status, Some(400 | 422)),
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
