//! The configured credentials, and the order in which they are tried.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::ensure;
use axum::http::HeaderMap;
use claw_config::{AuthConfig, AuthMode, Config, SHARED_SECRET_NAME, Secret};

use super::error::{Error, Result};
use super::failures::Failures;
use super::hook_token::HookToken;
use super::oidc::{self, Oidc};
use super::origin::Origin;
use super::principal::{Directory, Principal};
use super::proxy::Proxies;
use super::secrets::{self, Credential, Secrets};
use super::tailscale::{self, Tailscale};
use super::{Grant, Lapse, Method, Offer, OidcClient, RandomSecret, SecretKind};
use crate::domain::{Identity, IdentitySource, LogIn, Scope};

pub struct Credentials {
    mode: AuthMode,
    secrets: Secrets,
    directory: Directory,
    proxies: Proxies,
    tailscale: Option<Tailscale>,
    oidc: Option<Arc<Oidc>>,
    /// Set if users can sign in at the provider.
    pub oidc_client: Option<OidcClient>,
    failures: Failures,
    hook_token: Option<HookToken>,
}

/// Where a request comes from. It copies from the headers, which would keep the HTTP buffer alive.
pub struct Source {
    /// The client's address, and not its proxy's.
    address: IpAddr,
    origin: Option<Origin>,
    cookie: Option<RandomSecret>,
    user: Option<Result<HeaderUser>>,
}

enum HeaderUser {
    Proxy(Box<Principal>),
    Tailscale(tailscale::Claim),
}

impl Source {
    pub fn check_origin(&self, config: &Config) -> Result<()> {
        let allowed = &config.gateway.control_ui.allowed_origins;
        let public = config.gateway.public_origin();
        self.origin
            .as_ref()
            .map_or(Ok(()), |it| it.check(public.iter().chain(allowed)))
    }

    /// The personal token or the sign-in that the request brings. The cookie counts only if nothing else is offered.
    pub fn stored_secret(&self, offer: &Offer<'_>) -> Option<RandomSecret> {
        let Some(text) = offer.token.or(offer.password).or(offer.device_token) else {
            return self.cookie.clone();
        };
        RandomSecret::parse(SecretKind::PersonalToken, text)
            .or_else(|| RandomSecret::parse(SecretKind::SignIn, text))
    }
}

impl Credentials {
    /// `token` is the shared token, wherever it was set. Lockouts and the provider's keys carry over from `previous`.
    pub fn new(
        config: &Config,
        token: Option<&Secret>,
        previous: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let auth = &config.gateway.auth;
        let mode = match (auth.mode, token) {
            (None, Some(_)) => AuthMode::Token,
            _ => auth.mode(),
        };
        let secrets = Secrets::new(shared_secrets(auth, token), auth)?;
        ensure!(
            mode != AuthMode::Token
                || !secrets.is_empty()
                || !auth.tokens.is_empty()
                || auth.allow_tailscale,
            "pods that share a database need the same token: set --token, CLAW_TOKEN or gateway.auth.token"
        );
        let oidc = auth.oidc.as_ref().filter(|_| mode == AuthMode::Oidc);
        let oidc = match previous.and_then(|it| it.oidc.clone()) {
            Some(kept) if oidc == Some(&kept.config) => Some(kept),
            _ => oidc.map(Oidc::start).transpose()?.map(Arc::new),
        };
        let hook_token = config.hooks.token.as_ref();
        ensure!(
            hook_token.is_none_or(|it| secrets.find(it.expose()).is_none()),
            "hooks.token: must differ from every other token"
        );
        let hook_token = hook_token.map(HookToken::new);
        let has_guessable =
            secrets.has_guessable() || hook_token.as_ref().is_some_and(|it| it.is_guessable);
        Ok(Self {
            mode,
            failures: Failures::new(
                &auth.rate_limit,
                has_guessable,
                previous.map(|it| &it.failures),
            ),
            hook_token,
            secrets,
            directory: Directory::new(auth),
            proxies: Proxies::new(config),
            // Beside a proxy it would be a way around `allowUsers`.
            tailscale: (auth.allow_tailscale && mode != AuthMode::TrustedProxy)
                .then(|| Tailscale::new(auth.tailscale_socket.as_deref()))
                .transpose()?,
            oidc_client: (oidc.as_ref())
                .and_then(|it| OidcClient::new(it, config.gateway.public_origin())),
            oidc,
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
            cookie: (self.oidc_client.as_ref())
                .and_then(|it| it.cookies.sign_in_of_own_page(headers)),
            user: (by_proxy.map(|user| user.map(|it| HeaderUser::Proxy(it.into()))))
                .or_else(by_tailscale),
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
        Some(self.principal_for(identity)?.grant(Method::Token, offer))
    }

    /// What these settings mean for an open connection, which has `scope` and perhaps `crosses_tenants`.
    pub fn lapse_of(
        &self,
        log_in: &LogIn,
        scope: Option<Scope>,
        crosses_tenants: bool,
    ) -> Option<Lapse> {
        let now = match &log_in.secret_hash {
            Some(hash) => self.secrets.by_hash(hash).map(|it| it.principal.clone()),
            None => self.principal_for(log_in.identity.clone()),
        };
        let Some(now) = now else {
            return Some(Lapse::Ended);
        };
        let holds = (now.provider, now.owns) == (log_in.provider, log_in.owns)
            && (&now.tenant, &now.groups) == (&log_in.tenant, &log_in.groups)
            && now.ceiling >= scope
            && now.may_cross_tenants >= crosses_tenants;
        (!holds).then_some(Lapse::Changed)
    }

    fn principal_for(&self, identity: Option<Identity>) -> Option<Principal> {
        let Some(identity) = identity else {
            return self.secrets.holder(SHARED_SECRET_NAME);
        };
        let is_admitted = match identity.source {
            IdentitySource::Token => return self.secrets.holder(&identity.name),
            IdentitySource::Proxy => self.proxies.admits(&identity.name),
            IdentitySource::Oidc => self.oidc.is_some(),
            _ => self.tailscale.is_some(),
        };
        let is_admitted = is_admitted && !self.leaves_out(&identity);
        self.directory
            .principal(identity)
            .ok()
            .filter(|_| is_admitted)
    }

    /// Tries the identity provider, and the gateway's client there. `None` if there is no provider.
    pub async fn check_provider(&self) -> Option<anyhow::Result<()>> {
        let fetched = self.oidc.as_ref()?.jwks.check().await;
        Some(match (fetched, &self.oidc_client) {
            (Ok(()), Some(client)) => client.check().await,
            (fetched, _) => fetched,
        })
    }

    pub fn grant_signed_in(&self, identity: Identity, offer: &Offer<'_>) -> Result<Grant> {
        Ok(self
            .directory
            .principal(identity)?
            .grant(Method::SignIn, offer))
    }

    pub fn is_locked_out(&self, source: &Source) -> bool {
        self.failures.of(source.address).lockout().is_some()
    }

    /// Returns the address, if the failure counted against it.
    pub fn count_failure(&self, source: &Source) -> Option<IpAddr> {
        self.failures
            .of(source.address)
            .count_failure()
            .then_some(source.address)
    }

    /// Whether the user is in no group that the settings let in.
    pub fn leaves_out(&self, identity: &Identity) -> bool {
        self.directory.leaves_out(identity)
    }

    /// `None` unless `offered` is `hooks.token`. During a lockout, one that can be guessed counts as wrong.
    pub fn hook_caller(&self, source: &Source, offered: &str) -> Option<crate::domain::Caller> {
        let token = self.hook_token.as_ref()?;
        let is_locked_out =
            token.is_guessable && self.failures.of(source.address).lockout().is_some();
        token.caller(offered).filter(|_| !is_locked_out)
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
