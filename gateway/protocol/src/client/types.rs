//! The client's options, events and errors.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::{ErrorShape, MAX_PAYLOAD, Scope};

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Credential {
    Token(String),
    Password(String),
}

#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// `ws://` or `wss://`. TLS trusts the system's roots, or those in `SSL_CERT_FILE`.
    pub url: String,
    pub credential: Option<Credential>,
    /// What to ask for. The gateway grants what the credential allows.
    pub scopes: Vec<Scope>,
    /// Names from [`crate::capability`].
    pub caps: Vec<&'static str>,
    /// The deadline for connecting, and for each [`Client::call`].
    pub timeout: Duration,
}

impl Options {
    /// Asks for admin scope, with no capability, and deadlines of 30 seconds.
    pub fn new(url: impl Into<String>, credential: Option<Credential>) -> Self {
        Self {
            url: url.into(),
            credential,
            scopes: vec![Scope::Admin],
            caps: Vec::new(),
            timeout: Duration::from_secs(30),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The WebSocket could not be opened: the address, TLS or the HTTP upgrade failed.
    #[error("{0}")]
    Connect(String),
    #[error(transparent)]
    Refused(ErrorShape),
    /// The request may still take effect.
    #[error("no answer within {} s", .0.as_secs_f32())]
    Timeout(Duration),
    /// The request may have taken effect.
    #[error(transparent)]
    Closed(#[from] Closed),
    #[error("the request is larger than the limit of {MAX_PAYLOAD} bytes")]
    TooLarge,
}

/// Why a connection ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Closed {
    #[error("the gateway closed the connection ({code}: {reason})")]
    ByGateway { code: u16, reason: String },
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("the gateway missed two ticks")]
    Silent,
    #[error("too many events were left unread")]
    Backlog,
    #[error("the client was dropped")]
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Event {
    #[serde(rename = "event")]
    pub name: String,
    #[serde(default)]
    pub payload: Value,
    /// Counts from 1 on each connection.
    pub seq: Option<u64>,
}
