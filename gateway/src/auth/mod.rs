//! Turns a credential into a [`crate::domain::Caller`], for every way in.

mod claims;
mod credentials;
mod error;
mod failures;
mod grant;
mod jwks;
mod oidc;
mod origin;
mod principal;
mod proxy;
mod secrets;
mod tailscale;

pub use credentials::{Credentials, Source};
pub use error::Error;
pub use grant::{Grant, Method, Offer};
