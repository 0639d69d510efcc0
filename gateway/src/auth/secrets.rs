//! The shared secret, named tokens, and the device tokens that stand in for them.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::ensure;
use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use claw_config::{AuthConfig, SHARED_SECRET_NAME, Secret};

use super::principal::{DEFAULT_CEILING, Principal, widest};
use crate::domain::{Identity, IdentitySource, Owns, Scope, Tenant};

const DEVICE_TOKEN_PREFIX: &str = "cgd1.";
/// 128 bits in base64.
const MIN_RANDOM_CHARS: usize = 22;
const MIN_DISTINCT_CHARS: usize = 8;

pub struct Credential {
    pub principal: Principal,
    /// Only a limit on attempts protects it, so it is not accepted from an address past that limit.
    pub is_guessable: bool,
    /// This is made from the secret, so its device tokens work on every pod until the secret changes.
    key: hmac::Key,
}

#[derive(Default)]
pub struct Secrets {
    accepted: HashMap<[u8; 32], Credential>,
}

/// Secrets are looked up by their signature under a random key, so the time that a comparison
/// takes says nothing of them.
fn lookup_hash(secret: &str) -> [u8; 32] {
    static KEY: LazyLock<hmac::Key> = LazyLock::new(|| {
        hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new())
            .expect("the system has random numbers")
    });
    let signature = hmac::sign(&KEY, secret.trim().as_bytes());
    signature.as_ref().try_into().expect("SHA-256 has 32 bytes")
}

impl Secrets {
    pub fn new<'a>(
        shared: impl IntoIterator<Item = &'a Secret>,
        auth: &AuthConfig,
    ) -> anyhow::Result<Self> {
        let mut secrets = Self::default();
        for secret in shared {
            let principal = Principal {
                name: SHARED_SECRET_NAME.to_owned(),
                tenant: Tenant::default(),
                ceiling: Some(Scope::Admin),
                ..Principal::default()
            };
            let is_password = auth.password.as_ref() == Some(secret);
            secrets.add(secret, is_password, principal);
        }
        let personal_tenants = auth.personal_tenants();
        for token in auth.tokens.iter().filter(|it| !it.is_missing) {
            ensure!(
                secrets.find(token.token.expose()).is_none(),
                "gateway.auth.tokens: the token of {} must differ from the shared token",
                token.name
            );
            let principal = Principal {
                name: token.name.clone(),
                tenant: Tenant::new(token.tenant()),
                ceiling: token.scopes.as_ref().map_or(DEFAULT_CEILING, widest),
                identity: Some(Identity {
                    // A token's name keeps its letter case.
                    name: token.name.clone(),
                    ..Identity::new(IdentitySource::Token, &token.name)
                }),
                owns: match personal_tenants.contains(token.tenant()) {
                    true => Owns::All,
                    false => Owns::Created,
                },
                may_cross_tenants: token.cross_tenant,
                ..Principal::default()
            };
            secrets.add(&token.token, false, principal);
        }
        Ok(secrets)
    }

    fn add(&mut self, secret: &Secret, is_password: bool, mut principal: Principal) {
        let hash = lookup_hash(secret.expose());
        principal.secret_hash = Some(hash);
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().trim().as_bytes());
        let credential = Credential {
            principal,
            is_guessable: is_password || !looks_random(secret.expose().trim()),
            key,
        };
        self.accepted.insert(hash, credential);
    }

    pub fn is_empty(&self) -> bool {
        self.accepted.is_empty()
    }

    pub fn has_guessable(&self) -> bool {
        self.accepted.values().any(|it| it.is_guessable)
    }

    pub fn find(&self, secret: &str) -> Option<&Credential> {
        self.by_hash(&lookup_hash(secret))
    }

    pub fn by_hash(&self, hash: &[u8; 32]) -> Option<&Credential> {
        self.accepted.get(hash)
    }

    /// The holder of the tokens of this name, as the one with the widest scope has them.
    pub fn holder(&self, name: &str) -> Option<Principal> {
        let all = self.accepted.values().map(|it| &it.principal);
        let widest = all
            .filter(|it| it.name == name)
            .max_by_key(|it| (it.ceiling, it.may_cross_tenants))?;
        Some(Principal {
            secret_hash: None,
            ..widest.clone()
        })
    }

    /// Whose token it is, and the scope that it was issued for.
    pub fn by_device_token(
        &self,
        token: &str,
        device_id: &str,
    ) -> Option<(&Credential, Option<Scope>)> {
        let (signature, scope) = token.strip_prefix(DEVICE_TOKEN_PREFIX)?.split_once('.')?;
        let claim = device_claim(device_id, scope);
        let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
        let issuer = self.accepted.values().find(|credential| {
            hmac::verify(&credential.key, claim.as_bytes(), &signature).is_ok()
        })?;
        Some((issuer, Scope::from_name(scope)))
    }
}

impl Credential {
    /// A token that lets this device in again, with at most `scope`, for as long as the secret does.
    pub fn device_token(&self, device_id: &str, scope: Option<Scope>) -> String {
        let scope = scope.map_or("", Scope::name);
        let signature = hmac::sign(&self.key, device_claim(device_id, scope).as_bytes());
        let signature = URL_SAFE_NO_PAD.encode(signature);
        format!("{DEVICE_TOKEN_PREFIX}{signature}.{scope}")
    }
}

pub fn looks_like_device_token(token: &str) -> bool {
    token.starts_with(DEVICE_TOKEN_PREFIX)
}

pub fn looks_random(token: &str) -> bool {
    let distinct: HashSet<_> = token.chars().collect();
    token.chars().count() >= MIN_RANDOM_CHARS && distinct.len() >= MIN_DISTINCT_CHARS
}

fn device_claim(device_id: &str, scope: &str) -> String {
    format!("device-token|{device_id}|{scope}")
}
