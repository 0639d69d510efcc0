//! The ways in. Each ends in a [`Principal`], for a socket and for an HTTP request alike.

mod failures;
mod jwks;
mod oidc;
mod principal;
mod proxy;
mod secrets;
mod tailscale;

use std::net::IpAddr;

use anyhow::ensure;
use axum::http::HeaderMap;
use claw_config::{AuthConfig, AuthMode, Config, Secret};
use claw_protocol::{ErrorCode, ErrorShape, Scope};
use failures::Failures;
use oidc::Oidc;
use principal::Directory;
pub use principal::Principal;
use proxy::Proxies;
use secrets::{Credential, Secrets};
use serde_json::json;
use tailscale::Tailscale;

use super::origin::Origin;

pub struct Credentials {
    mode: AuthMode,
    secrets: Secrets,
    directory: Directory,
    proxies: Proxies,
    tailscale: Option<Tailscale>,
    oidc: Option<Oidc>,
    failures: Failures,
}

/// What a request's headers say, kept without them: they would pin the HTTP buffer.
pub struct Arrival {
    /// The client's, and not its proxy's.
    address: IpAddr,
    pub origin: Option<Origin>,
    vouched: Option<Result<Vouched, ErrorShape>>,
}

enum Vouched {
    ByProxy(Principal),
    ByTailscale(tailscale::Claim),
}

/// What a client offers. Either secret may come in either field, and a device token also as `token`.
#[derive(Default)]
pub struct Offer<'a> {
    pub token: Option<&'a str>,
    pub password: Option<&'a str>,
    pub device_token: Option<&'a str>,
    /// Of a device whose proof has been verified.
    pub device_id: Option<&'a str>,
    pub asked: Option<Scope>,
}

pub struct Grant {
    pub principal: Principal,
    /// One of OpenClaw's names for the way in.
    pub method: &'static str,
    pub device_token: Option<String>,
}

impl Grant {
    fn new(principal: Principal, method: &'static str) -> Self {
        Self {
            principal,
            method,
            device_token: None,
        }
    }
}

impl Credentials {
    /// `token` is the shared token, wherever it was set.
    pub fn new(config: &Config, token: Option<&Secret>) -> anyhow::Result<Self> {
        let auth = &config.gateway.auth;
        let mode = match (auth.mode, token) {
            (None, Some(_)) => AuthMode::Token,
            _ => auth.mode(),
        };
        let secrets = Secrets::new(shared_secrets(auth, token), auth)?;
        ensure!(
            mode != AuthMode::Token || !secrets.is_empty() || auth.allow_tailscale,
            "pods that share a database need the same token: set --token, CLAW_TOKEN or gateway.auth.token"
        );
        let oidc = auth.oidc.as_ref().filter(|_| mode == AuthMode::Oidc);
        Ok(Self {
            mode,
            failures: Failures::new(&auth.rate_limit, secrets.has_guessable()),
            secrets,
            directory: Directory::new(auth),
            proxies: Proxies::new(config),
            // Beside a proxy it would be a way around `allowUsers`.
            tailscale: (auth.allow_tailscale && mode != AuthMode::TrustedProxy)
                .then(|| Tailscale::new(auth.tailscale_socket.as_deref()))
                .transpose()?,
            oidc: oidc.map(Oidc::start).transpose()?,
        })
    }

    /// Settings that do not do what one would think.
    pub fn warnings(config: &Config, token: Option<&Secret>) -> Vec<&'static str> {
        let auth = &config.gateway.auth;
        let is_behind_proxy = auth.mode() == AuthMode::TrustedProxy;
        let has_shared = token.is_some() || auth.password.is_some();
        let surprises = [
            (
                has_shared && shared_secrets(auth, token).next().is_none(),
                "gateway.auth.mode: this mode ignores the shared token and password; use gateway.auth.tokens",
            ),
            (
                !is_behind_proxy && auth.trusted_proxy.is_some(),
                "gateway.auth.trustedProxy: is ignored unless mode is trusted-proxy",
            ),
            (
                is_behind_proxy && auth.allow_tailscale,
                "gateway.auth.allowTailscale: is ignored when mode is trusted-proxy",
            ),
        ];
        surprises
            .into_iter()
            .filter_map(|(holds, warning)| holds.then_some(warning))
            .collect()
    }

    /// The mode among those that OpenClaw's clients know, to whom a JWT is a token.
    pub(super) fn mode_name(&self) -> &'static str {
        match self.mode {
            AuthMode::TrustedProxy => "trusted-proxy",
            _ => self.secret_name(),
        }
    }

    fn secret_name(&self) -> &'static str {
        match self.mode {
            AuthMode::Password => "password",
            _ => "token",
        }
    }

    pub(super) fn arrival(&self, peer: IpAddr, headers: &HeaderMap) -> Arrival {
        let peer = peer.to_canonical();
        let by_proxy = self.proxies.user(peer, headers, &self.directory);
        let by_tailscale = || {
            let claim = self
                .tailscale
                .as_ref()
                .and(tailscale::Claim::of(peer, headers));
            Some(claim?.map(Vouched::ByTailscale))
        };
        Arrival {
            address: self.proxies.client_address(peer, headers),
            origin: Origin::of(headers, self.proxies.trusts(peer)),
            vouched: by_proxy
                .map(|user| user.map(Vouched::ByProxy))
                .or_else(by_tailscale),
        }
    }

    /// A valid credential in the offer comes first, and then the user that the headers name.
    /// `on_failure` hears of each wrong secret that counts against the address.
    pub(super) async fn authenticate(
        &self,
        arrival: &Arrival,
        offer: &Offer<'_>,
        on_failure: impl Fn(IpAddr),
    ) -> Result<Grant, ErrorShape> {
        let refusal = match self.by_offer(arrival.address, offer, on_failure).await {
            Some(Ok(grant)) => return Ok(grant),
            other => other.and_then(Result::err),
        };
        let by_headers = match (&arrival.vouched, &self.tailscale) {
            (Some(Ok(Vouched::ByProxy(user))), _) => Ok(Grant::new(user.clone(), "trusted-proxy")),
            (Some(Ok(Vouched::ByTailscale(claim))), Some(tailscale)) => {
                let user = tailscale.confirm(claim, &self.directory).await;
                user.map(|user| Grant::new(user, "tailscale"))
            }
            (Some(Err(refusal)), _) => Err(refusal.clone()),
            _ => Err(self.missing(offer)),
        };
        by_headers.map_err(|otherwise| refusal.unwrap_or(otherwise))
    }

    pub(super) fn note_failure(&self, address: IpAddr) {
        self.failures.of(address).count_failure();
    }

    /// `None` if nothing is offered.
    async fn by_offer(
        &self,
        address: IpAddr,
        offer: &Offer<'_>,
        on_failure: impl Fn(IpAddr),
    ) -> Option<Result<Grant, ErrorShape>> {
        let (as_device_token, as_secret) = match offer.token {
            Some(token) if secrets::looks_like_device_token(token) => (Some(token), None),
            token => (None, token.or(offer.password)),
        };
        let device_token = offer.device_token.or(as_device_token);
        let jwt = as_secret.filter(|secret| self.oidc.is_some() && oidc::looks_like_jwt(secret));
        let mut offered = Vec::from_iter(
            [offer.token, offer.password, device_token]
                .into_iter()
                .flatten(),
        );
        offered.retain(|secret| Some(*secret) != jwt);
        offered.dedup();

        let lockout = {
            let mut attempts = self.failures.of(address);
            let lockout = attempts.lockout();
            // Each secret is a guess of its own, also beside one that is right.
            for secret in offered {
                if let Some(result) = self.by_secret(secret, offer, lockout.is_some()) {
                    return Some(result);
                }
                if attempts.count_failure() {
                    on_failure(address);
                }
            }
            lockout
        };
        let refusal = match (&self.oidc, as_secret) {
            (Some(oidc), Some(secret)) => match oidc.verify(secret.trim(), &self.directory).await {
                Ok(user) => return Some(Ok(Grant::new(user, "token"))),
                Err(refusal) if !is_wrong_guess(&refusal) => return Some(Err(refusal)),
                Err(refusal) => {
                    if jwt.is_some() && self.failures.of(address).count_failure() {
                        on_failure(address);
                    }
                    refusal
                }
            },
            _ if device_token.is_some() => {
                unauthorized("device token mismatch", "AUTH_DEVICE_TOKEN_MISMATCH")
            }
            _ => as_secret.map(|_| self.secret_refusal("mismatch"))?,
        };
        Some(Err(lockout.unwrap_or(refusal)))
    }

    /// `None` for a wrong secret. During a lockout, one that can be guessed counts as wrong, and so
    /// does a device token that anybody could make from a guess at it.
    fn by_secret(
        &self,
        secret: &str,
        offer: &Offer<'_>,
        is_locked_out: bool,
    ) -> Option<Result<Grant, ErrorShape>> {
        let is_accepted = |credential: &Credential| !(is_locked_out && credential.is_guessable);
        if let Some(credential) = self.secrets.find(secret).filter(|it| is_accepted(it)) {
            let issue = |device_id| credential.device_token(device_id, offer.asked);
            return Some(Ok(Grant {
                device_token: offer.device_id.map(issue),
                ..Grant::new(credential.principal.clone(), self.secret_name())
            }));
        }
        let issued = self.secrets.by_device_token(secret, offer.device_id?);
        let (credential, scope) = issued.filter(|(credential, _)| is_accepted(credential))?;
        Some(match offer.asked > scope {
            true => Err(unauthorized(
                "the device token has narrower scopes",
                "AUTH_SCOPE_MISMATCH",
            )),
            false => Ok(Grant {
                device_token: Some(secret.to_owned()),
                ..Grant::new(credential.principal.clone(), "device-token")
            }),
        })
    }

    fn missing(&self, offer: &Offer<'_>) -> ErrorShape {
        if offer.device_id.is_some() {
            return self.secret_refusal("missing");
        }
        let message = format!("unauthorized: send the gateway's {}", self.secret_name());
        ErrorShape::new(ErrorCode::NotPaired, message)
            .with_details(json!({"code": "DEVICE_IDENTITY_REQUIRED"}))
    }

    fn secret_refusal(&self, fault: &str) -> ErrorShape {
        let name = self.secret_name();
        unauthorized(
            &format!("gateway {name} {fault}"),
            &format!("AUTH_{name}_{fault}").to_uppercase(),
        )
    }
}

/// A real JWT that has expired, or that lacks a claim, is no guess.
fn is_wrong_guess(refusal: &ErrorShape) -> bool {
    let details = refusal.details.as_ref();
    details.is_some_and(|details| details["code"] == "AUTH_TOKEN_MISMATCH")
}

fn unauthorized(why: &str, code: &str) -> ErrorShape {
    ErrorShape::invalid(format!("unauthorized: {why}")).with_details(json!({"code": code}))
}

/// The header's text, if it is there once. Two could be the proxy's and the client's own.
fn only_header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, String> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    let text =
        str::from_utf8(value.as_bytes()).map_err(|_| format!("the header {name} is not UTF-8"))?;
    // Some proxies join repeated headers with a comma.
    if values.next().is_some() || text.contains(',') {
        return Err(format!("the header {name} has more than one value"));
    }
    Ok(Some(text.trim()).filter(|text| !text.is_empty()))
}

/// A mode admits only its own shared secret. Without one, both work.
fn shared_secrets<'a>(
    auth: &'a AuthConfig,
    token: Option<&'a Secret>,
) -> impl Iterator<Item = &'a Secret> {
    let admits = |wanted| auth.mode.is_none_or(|mode| mode == wanted);
    let password = auth
        .password
        .as_ref()
        .filter(|_| admits(AuthMode::Password));
    token
        .filter(|_| admits(AuthMode::Token))
        .into_iter()
        .chain(password)
}
