//! A refused request's status and body.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use claw_protocol::{ErrorCode, ErrorShape};
use serde_json::json;

use crate::auth;
use crate::domain::Error;

pub struct Refusal(pub StatusCode, pub ErrorShape);

impl From<auth::Error> for Refusal {
    fn from(error: auth::Error) -> Self {
        let status = match error {
            auth::Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            auth::Error::LockedOut { .. } => StatusCode::TOO_MANY_REQUESTS,
            auth::Error::OriginNotAllowed(_) | auth::Error::UserRefused(_) => StatusCode::FORBIDDEN,
            _ => StatusCode::UNAUTHORIZED,
        };
        Self(status, error.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::MissingScope(_) => {
                let error = ErrorShape::new(ErrorCode::Forbidden, error.to_string());
                return Self(StatusCode::FORBIDDEN, error);
            }
            Error::FileMissing(_) | Error::PathNotFound => StatusCode::NOT_FOUND,
            Error::FileChanged => StatusCode::PRECONDITION_FAILED,
            Error::FileReadOnly | Error::NotAllowed(_) | Error::NoSuchUser => StatusCode::FORBIDDEN,
            Error::FileTooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Exhausted(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Unavailable(_) | Error::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(status, error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let advice = match error.retry_after_ms {
            Some(wait) => Some([(header::RETRY_AFTER, wait.div_ceil(1000).to_string())]),
            None => (status == StatusCode::UNAUTHORIZED)
                .then(|| [(header::WWW_AUTHENTICATE, "Bearer".to_owned())]),
        };
        (status, advice, Json(json!({"error": error}))).into_response()
    }
}
