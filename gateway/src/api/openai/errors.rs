//! Refusals and failed runs in OpenAI's shape.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::api::web::refusal::Refusal;
use crate::domain::{Error, ErrorKind, Outcome};

const SOON_MS: u64 = 1000;
/// How long a limit that a run has met will last is not known.
const LATER_MS: u64 = 60_000;

#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    message: String,
    code: Option<&'static str>,
    retry_after_ms: Option<u64>,
    /// Whether an SDK may send the request again by itself. Left to itself, it does after any 408, 409, 429 and 5xx.
    should_retry: bool,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            code: None,
            retry_after_ms: None,
            should_retry: false,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn shutting_down() -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "this pod is shutting down: send the request again",
        )
        .retry_soon()
    }

    pub fn with_code(self, code: &'static str) -> Self {
        Self {
            code: Some(code),
            ..self
        }
    }

    /// For a request whose run has started, and may have called tools.
    pub fn without_retry(self) -> Self {
        Self {
            should_retry: false,
            ..self
        }
    }

    fn retry_soon(self) -> Self {
        Self {
            should_retry: true,
            ..self.lasting(SOON_MS)
        }
    }

    fn lasting(self, ms: u64) -> Self {
        Self {
            retry_after_ms: Some(ms),
            ..self
        }
    }

    /// `None` for a run that has succeeded.
    pub fn of_outcome(outcome: &Outcome) -> Option<Self> {
        let (kind, message) = match outcome {
            Outcome::Final => return None,
            Outcome::Aborted { .. } => {
                return Some(
                    Self::new(StatusCode::CONFLICT, "the run was aborted").with_code("aborted"),
                );
            }
            Outcome::Error { kind, message } => (kind, message),
        };
        Some(match kind {
            ErrorKind::InvalidRequest => Self::invalid(message),
            ErrorKind::ContextLength => Self::invalid(message).with_code("context_length_exceeded"),
            ErrorKind::Refusal => Self::invalid(message).with_code("content_filter"),
            ErrorKind::RateLimit => Self::new(StatusCode::TOO_MANY_REQUESTS, message)
                .with_code("rate_limit_exceeded")
                .lasting(LATER_MS),
            ErrorKind::Timeout => {
                Self::new(StatusCode::GATEWAY_TIMEOUT, message).with_code("timeout")
            }
            ErrorKind::Unknown => Self::new(StatusCode::BAD_GATEWAY, message),
        })
    }

    pub fn body(&self) -> Value {
        let kind = match self.status.as_u16() {
            401 => "unauthorized",
            403 => "forbidden",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": self.message, "type": kind, "param": null, "code": self.code}})
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let with = |status| Self::new(status, error.to_string());
        let used_up = || with(StatusCode::TOO_MANY_REQUESTS).with_code("insufficient_quota");
        match &error {
            Error::MissingScope(_)
            | Error::OtherTenant
            | Error::NotSessionOwner
            | Error::RunOfAnotherUser
            | Error::NotRunStarter
            | Error::NoSuchUser
            | Error::NotAllowed(_)
            | Error::SendBlocked => with(StatusCode::FORBIDDEN),
            Error::QueueFull(_) | Error::RunLimit(_) | Error::Exhausted(_) => {
                with(StatusCode::TOO_MANY_REQUESTS)
                    .with_code("rate_limit_exceeded")
                    .retry_soon()
            }
            Error::TokenBudget { renewed_in_ms, .. }
            | Error::MonthlyBudget { renewed_in_ms, .. } => used_up().lasting(*renewed_in_ms),
            _ if error.tenant_limit().is_some() => used_up().lasting(LATER_MS),
            Error::SessionBusy => with(StatusCode::CONFLICT)
                .with_code("session_busy")
                .retry_soon(),
            Error::SessionNotFound => {
                Self::new(StatusCode::CONFLICT, "the session was deleted").with_code("aborted")
            }
            Error::KeyReused => Self::new(
                StatusCode::CONFLICT,
                "this Idempotency-Key was already used for another request",
            )
            .with_code("idempotency_key_reused"),
            Error::FileTooLarge(_) => with(StatusCode::PAYLOAD_TOO_LARGE),
            Error::Unavailable(_) => with(StatusCode::SERVICE_UNAVAILABLE).retry_soon(),
            Error::Failed(_) => with(StatusCode::INTERNAL_SERVER_ERROR),
            _ => with(StatusCode::BAD_REQUEST),
        }
    }
}

/// A request that was not let in.
impl From<Refusal> for ApiError {
    fn from(Refusal(status, error): Refusal) -> Self {
        let refusal = Self::new(status, error.message);
        match (status, error.retry_after_ms) {
            (StatusCode::UNAUTHORIZED, _) => refusal.with_code("invalid_api_key"),
            (_, Some(wait)) if wait > SOON_MS => refusal.lasting(wait),
            (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE, _) => {
                refusal.retry_soon()
            }
            _ => refusal,
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body())).into_response();
        let headers = response.headers_mut();
        headers.insert(
            "x-should-retry",
            HeaderValue::from_static(if self.should_retry { "true" } else { "false" }),
        );
        if let Some(wait) = self.retry_after_ms {
            headers.insert(header::RETRY_AFTER, wait.div_ceil(1000).into());
        }
        // The body may be unread, and a retry should be free to reach another pod.
        if matches!(
            self.status,
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::PAYLOAD_TOO_LARGE
        ) {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
