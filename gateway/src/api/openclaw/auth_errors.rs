//! Refused log-ins in OpenClaw's error codes.

use claw_protocol::{ErrorCode, ErrorShape};
use serde_json::json;

use crate::auth::{Error, Method};

impl From<Error> for ErrorShape {
    fn from(error: Error) -> Self {
        let mut shape = Self::invalid(error.to_string());
        let code = match error {
            Error::Unavailable(message) => return Self::retry_later(message),
            Error::NothingOffered(_) => {
                shape.code = ErrorCode::NotPaired;
                "DEVICE_IDENTITY_REQUIRED"
            }
            Error::LockedOut { retry_after_ms } => {
                (shape.retryable, shape.retry_after_ms) = (true, Some(retry_after_ms));
                "AUTH_RATE_LIMITED"
            }
            Error::SecretMissing(Method::Password) => "AUTH_PASSWORD_MISSING",
            Error::SecretMissing(_) => "AUTH_TOKEN_MISSING",
            Error::WrongSecret(Method::Password) => "AUTH_PASSWORD_MISMATCH",
            Error::WrongSecret(_) | Error::InvalidJwt(_) => "AUTH_TOKEN_MISMATCH",
            Error::WrongDeviceToken => "AUTH_DEVICE_TOKEN_MISMATCH",
            Error::DeviceTokenTooNarrow => "AUTH_SCOPE_MISMATCH",
            Error::ExpiredJwt => "AUTH_TOKEN_EXPIRED",
            Error::NoValidUser(_) => "AUTH_UNAUTHORIZED",
            Error::UserRefused(_) => "AUTH_USER_REFUSED",
            Error::InvalidTailscaleHeaders(_) => "AUTH_TAILSCALE_PROXY_MISSING",
            Error::UnknownToTailscale => "AUTH_TAILSCALE_IDENTITY_MISMATCH",
            Error::OriginNotAllowed(_) => "CONTROL_UI_ORIGIN_NOT_ALLOWED",
        };
        shape.with_details(json!({"code": code}))
    }
}
