//! Why a client is not let in. Each way in translates these into its own codes.

use super::Method;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("unauthorized: send the gateway's {0}")]
    NothingOffered(Method),
    /// The client proved which device it is, and offered nothing else.
    #[error("unauthorized: gateway {0} missing")]
    SecretMissing(Method),
    #[error("unauthorized: gateway {0} mismatch")]
    WrongSecret(Method),
    #[error("unauthorized: device token mismatch")]
    WrongDeviceToken,
    #[error("unauthorized: the device token has narrower scopes")]
    DeviceTokenTooNarrow,
    #[error("unauthorized: invalid token: {0}")]
    InvalidJwt(&'static str),
    #[error("unauthorized: the token has expired")]
    ExpiredJwt,
    /// A proxy's headers or a JWT's claims name no user who may log in.
    #[error("unauthorized: {0}")]
    NoValidUser(String),
    /// The credential is valid, and logging in again does not help.
    #[error("{0}")]
    UserRefused(&'static str),
    #[error("unauthorized: {0}")]
    InvalidTailscaleHeaders(String),
    #[error("unauthorized: tailscaled does not know this user at this address")]
    UnknownToTailscale,
    #[error("unauthorized: too many failed log-ins from this address (gateway.auth.rateLimit)")]
    LockedOut { retry_after_ms: u64 },
    #[error("origin not allowed: add {0} to gateway.controlUi.allowedOrigins")]
    OriginNotAllowed(String),
    /// The same credential may be accepted soon.
    #[error("{0}")]
    Unavailable(&'static str),
}
