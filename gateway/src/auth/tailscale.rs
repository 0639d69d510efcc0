//! Tailscale Serve's identity headers, confirmed by tailscaled.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use claw_config::canonical_user;
use serde_json::Value;

use super::error::{Error, Result};
use super::principal::{Directory, Principal};
use super::proxy::{FORWARDED_FOR, only_header};
use crate::domain::{Identity, IdentitySource};

const DEFAULT_SOCKET: &str = "/var/run/tailscale/tailscaled.sock";
/// tailscaled refuses any other host name.
const WHOIS_URL: &str = "http://local-tailscaled.sock/localapi/v0/whois";
const WHOIS_LIMIT: Duration = Duration::from_secs(5);

/// Who Serve says is calling, and from which address of the tailnet.
pub struct Claim {
    login: String,
    address: IpAddr,
}

impl Claim {
    pub fn of(peer: IpAddr, headers: &HeaderMap) -> Option<Result<Self>> {
        if !peer.is_loopback() {
            return None;
        }
        let login = only_header(headers, "tailscale-user-login").transpose()?;
        let claim = login.and_then(|login| {
            let address = only_header(headers, FORWARDED_FOR)?.and_then(|text| text.parse().ok());
            Ok(Self {
                login: canonical_user(login),
                address: address.ok_or("Tailscale Serve sent no client address")?,
            })
        });
        Some(claim.map_err(Error::InvalidTailscaleHeaders))
    }
}

pub struct Tailscale(reqwest::Client);

impl Tailscale {
    pub fn new(socket: Option<&Path>) -> reqwest::Result<Self> {
        let client = reqwest::Client::builder()
            .unix_socket(socket.unwrap_or(DEFAULT_SOCKET.as_ref()))
            .tls_certs_only([])
            .timeout(WHOIS_LIMIT);
        client.build().map(Self)
    }

    pub async fn confirm(&self, claim: &Claim, directory: &Directory) -> Result<Principal> {
        let whois = self.whois(claim.address).await.map_err(|error| {
            tracing::warn!("cannot ask tailscaled: {:#}", anyhow::Error::new(error));
            Error::Unavailable("tailscaled cannot be asked who this is")
        })?;
        let login = whois["UserProfile"]["LoginName"].as_str();
        // A tagged machine belongs to no person.
        let is_tagged = !whois["Node"]["Tags"][0].is_null();
        if is_tagged || login.map(canonical_user).as_ref() != Some(&claim.login) {
            return Err(Error::UnknownToTailscale);
        }
        directory.principal(Identity::new(IdentitySource::Tailscale, &claim.login))
    }

    /// Null for an address that is not in the tailnet.
    async fn whois(&self, address: IpAddr) -> reqwest::Result<Value> {
        let response = self.0.get(format!("{WHOIS_URL}?addr={address}")).send();
        match response.await? {
            response if response.status() == StatusCode::NOT_FOUND => Ok(Value::Null),
            response => response.error_for_status()?.json().await,
        }
    }
}
