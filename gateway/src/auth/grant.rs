//! What a client offers, and what it is granted.

use super::RandomSecret;
use crate::domain::{Caller, Identity, Scope};

/// Either secret may come in either field, and a device token also as `token`.
#[derive(Default)]
pub struct Offer<'a> {
    pub token: Option<&'a str>,
    pub password: Option<&'a str>,
    pub device_token: Option<&'a str>,
    /// The way in must have verified the device's proof.
    pub device_id: Option<&'a str>,
    /// The scopes that the client asks for.
    pub scopes: Vec<Scope>,
    pub asks_for_approvals: bool,
}

impl Offer<'_> {
    pub fn for_widest_scope() -> Self {
        Self {
            scopes: vec![Scope::Admin],
            ..Self::default()
        }
    }
}

pub struct Grant {
    pub caller: Caller,
    /// The shared secret has none.
    pub identity: Option<Identity>,
    /// This is new for each log-in.
    pub connection_id: String,
    pub scopes: Vec<Scope>,
    pub method: Method,
    pub device_token: Option<String>,
    pub expires_at_ms: Option<i64>,
    pub stored: Option<StoredCredential>,
}

/// A credential that has a row in the database, and so can end while it is in use.
pub struct StoredCredential {
    pub secret: RandomSecret,
    /// When it must be checked again, by the database's clock.
    pub check_at_ms: i64,
}

/// Why an open connection must close.
#[derive(Clone, Copy)]
pub enum Lapse {
    /// The credential no longer works.
    Ended,
    /// It may work, but the client has to log in with it again.
    Changed,
}

/// How a client proves who it is. A JWT counts as a token.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Method {
    Token,
    Password,
    DeviceToken,
    SignIn,
    TrustedProxy,
    Tailscale,
}
