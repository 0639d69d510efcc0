//! Turns a credential into a [`crate::domain::Caller`], for every way in.

mod challenge;
mod claims;
mod cookies;
mod credentials;
mod error;
mod failures;
mod grant;
mod hook_token;
mod jwks;
mod oidc;
mod oidc_client;
mod origin;
mod principal;
mod proxy;
mod random_secret;
mod secrets;
mod tailscale;

pub use challenge::Challenge;
pub use credentials::{Credentials, Source};
pub use error::Error;
pub use grant::{Grant, Lapse, Method, Offer, StoredCredential};
pub use oidc_client::{
    CALLBACK_PATH, Issued, OidcClient, SIGN_IN_PATH, SIGN_OUT_PATH, TERMINAL_PATH,
};
pub use random_secret::{RandomSecret, SecretKind};
