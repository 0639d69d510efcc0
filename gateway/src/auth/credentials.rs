//! The configured credentials, and the order in which they are tried.

use std::net::IpAddr;

use anyhow::ensure;
use axum::http::HeaderMap;
use claw_config::{AuthConfig, AuthMode, Config, SHARED_SECRET_NAME, Secret};

use super::error::{Error, Result};
use super::failures::Failures;
use super::oidc::{self, Oidc};
use super::origin::Origin;
use super::principal::{Directory, Principal};
use super::proxy::Proxies;
use super::secrets::{self, Credential, Secrets};
use super::tailscale::{self, Tailscale};
use super::{Grant, Method, Offer};
use crate::domain::{Identity, IdentitySource};

pub struct Credentials {
    mode: AuthMode,
    secrets: Secrets,
    directory: Directory,
    proxies: Proxies,
    tailscale: Option<Tailscale>,
    oidc: Option<Oidc>,
    failures: Failures,
}

/// Where a request comes from. It copies from the headers, which would keep the HTTP buffer alive.
pub struct Source {
    /// The client's address, and not its proxy's.
    address: IpAddr,
    origin: Option<Origin>,
    user: Option<Result<HeaderUser>>,
}

enum HeaderUser {
    Proxy(Principal),
    Tailscale(tailscale::Claim),
}

impl Source {
    pub fn check_origin(&self, config: &Config) -> Result<()> {
        let allowed = &config.gateway.control_ui.allowed_origins;
        self.origin.as_ref().map_or(Ok(()), |it| it.check(allowed))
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

    /// The method that clients are expected to use.
    pub fn main_method(&self) -> Method {
        match self.mode {
            AuthMode::TrustedProxy => Method::TrustedProxy,
            _ => self.secret_method(),
        }
    }

    fn secret_method(&self) -> Method {
        match self.mode {
            AuthMode::Password => Method::Password,
            _ => Method::Token,
        }
    }

    pub fn source(&self, peer: IpAddr, headers: &HeaderMap) -> Source {
        let peer = peer.to_canonical();
        let by_proxy = self.proxies.user(peer, headers, &self.directory);
        let by_tailscale = || {
            self.tailscale.as_ref()?;
            Some(tailscale::Claim::of(peer, headers)?.map(HeaderUser::Tailscale))
        };
        Source {
            address: self.proxies.client_address(peer, headers),
            origin: Origin::of(headers, self.proxies.trusts(peer)),
            user: (by_proxy.map(|user| user.map(HeaderUser::Proxy))).or_else(by_tailscale),
        }
    }

    /// A valid credential in the offer comes first, and then the user that the headers name.
    /// `on_failure` is called for each wrong secret that counts against the address.
    pub async fn authenticate(
        &self,
        source: &Source,
        offer: &Offer<'_>,
        on_failure: impl Fn(IpAddr),
    ) -> Result<Grant> {
        let refusal = match self.by_offer(source.address, offer, on_failure).await {
            Some(Ok(grant)) => return Ok(grant),
            other => other.and_then(Result::err),
        };
        let by_headers = match (&source.user, &self.tailscale) {
            (Some(Ok(HeaderUser::Proxy(user))), _) => {
                Ok(user.clone().grant(Method::TrustedProxy, offer))
            }
            (Some(Ok(HeaderUser::Tailscale(claim))), Some(tailscale)) => {
                let user = tailscale.confirm(claim, &self.directory).await;
                user.map(|user| user.grant(Method::Tailscale, offer))
            }
            (Some(Err(refusal)), _) => Err(refusal.clone()),
            _ if offer.device_id.is_some() => Err(Error::SecretMissing(self.secret_method())),
            _ => Err(Error::NothingOffered(self.secret_method())),
        };
        by_headers.map_err(|otherwise| refusal.unwrap_or(otherwise))
    }

    /// What these settings give a user who logged in earlier, or the shared secret for `None`.
    /// The result is `None` if that user's way of logging in is gone.
    pub fn grant_for(&self, identity: Option<Identity>, offer: &Offer<'_>) -> Option<Grant> {
        let principal = match identity {
            None => self.secrets.holder(SHARED_SECRET_NAME)?.clone(),
            Some(it) if it.source == IdentitySource::Token => {
                self.secrets.holder(&it.name)?.clone()
            }
            Some(identity) => {
                let is_admitted = match identity.source {
                    IdentitySource::Proxy => self.proxies.admits(&identity.name),
                    IdentitySource::Oidc => self.oidc.is_some(),
                    _ => self.tailscale.is_some(),
                };
                let is_admitted = is_admitted && !self.leaves_out(&identity);
                self.directory
                    .principal(identity)
                    .ok()
                    .filter(|_| is_admitted)?
            }
        };
        Some(principal.grant(Method::Token, offer))
    }

    /// Whether the user is in no group that the settings let in.
    pub fn leaves_out(&self, identity: &Identity) -> bool {
        self.directory.leaves_out(identity)
    }

    /// Counts a failure that another pod has seen.
    pub fn note_failure(&self, address: IpAddr) {
        self.failures.of(address).count_failure();
    }

    /// `None` if nothing is offered.
    async fn by_offer(
        &self,
        address: IpAddr,
        offer: &Offer<'_>,
        on_failure: impl Fn(IpAddr),
    ) -> Option<Result<Grant>> {
        let (as_device_token, as_secret) = match offer.token {
            Some(token) if secrets::looks_like_device_token(token) => (Some(token), None),
            token => (None, token.or(offer.password)),
        };
        let device_token = offer.device_token.or(as_device_token);
        let jwt = as_secret.filter(|secret| self.oidc.is_some() && oidc::looks_like_jwt(secret));
        let fields = [offer.token, offer.password, device_token];
        let mut offered = Vec::from_iter(fields.into_iter().flatten());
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
                Ok(user) => return Some(Ok(user.grant(Method::Token, offer))),
                Err(refusal @ Error::InvalidJwt(_)) => {
                    if jwt.is_some() && self.failures.of(address).count_failure() {
                        on_failure(address);
                    }
                    refusal
                }
                // A real JWT that has expired, or that lacks a claim, does not count as a guess.
                Err(refusal) => return Some(Err(refusal)),
            },
            _ if device_token.is_some() => Error::WrongDeviceToken,
            _ => as_secret.map(|_| Error::WrongSecret(self.secret_method()))?,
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
    ) -> Option<Result<Grant>> {
        let is_accepted = |credential: &Credential| !(is_locked_out && credential.is_guessable);
        let asked = offer.scopes.iter().copied().max();
        if let Some(credential) = self.secrets.find(secret).filter(|it| is_accepted(it)) {
            let mut grant = (credential.principal.clone()).grant(self.secret_method(), offer);
            grant.device_token = offer.device_id.map(|id| credential.device_token(id, asked));
            return Some(Ok(grant));
        }
        let issued = self.secrets.by_device_token(secret, offer.device_id?);
        let (credential, scope) = issued.filter(|(credential, _)| is_accepted(credential))?;
        if asked > scope {
            return Some(Err(Error::DeviceTokenTooNarrow));
        }
        let mut grant = (credential.principal.clone()).grant(Method::DeviceToken, offer);
        grant.device_token = Some(secret.to_owned());
        Some(Ok(grant))
    }
}

/// A mode admits only its own shared secret. Without one, both work.
fn shared_secrets<'a>(
    auth: &'a AuthConfig,
    token: Option<&'a Secret>,
) -> impl Iterator<Item = &'a Secret> {
    let admits = |wanted| auth.mode.is_none_or(|mode| mode == wanted);
    let token = token.filter(|_| admits(AuthMode::Token));
    let password = auth.password.as_ref();
    let password = password.filter(|_| admits(AuthMode::Password));
    token.into_iter().chain(password)
}
