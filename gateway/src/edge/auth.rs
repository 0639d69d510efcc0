//! Credentials, and the device tokens that stand in for them.

use anyhow::bail;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use claw_config::{AuthMode, Secret};
use claw_protocol::Scope;

use crate::store::Tenant;

const DEVICE_TOKEN_PREFIX: &str = "cgd1";

/// Who a credential says that a client is.
#[derive(Clone, Debug)]
pub struct Principal {
    pub name: String,
    pub tenant: Tenant,
    /// The widest scope that it may be granted.
    pub ceiling: Scope,
}

struct Credential {
    principal: Principal,
    /// Made from the secret, so what it signs dies with the secret and works on every pod.
    key: hmac::Key,
    /// The secret signed by itself. Checking a guess against it takes constant time.
    fingerprint: hmac::Tag,
}

pub struct Credentials {
    pub mode: AuthMode,
    accepted: Vec<Credential>,
}

impl Credentials {
    /// A `mode` admits only its own secret. Without one, both work.
    pub fn new(
        mode: Option<AuthMode>,
        token: Option<&Secret>,
        password: Option<&Secret>,
    ) -> anyhow::Result<Self> {
        let token = token.filter(|_| mode != Some(AuthMode::Password));
        let password = password.filter(|_| mode != Some(AuthMode::Token));
        let secrets: Vec<_> = token
            .into_iter()
            .chain(password)
            .map(|secret| secret.expose().trim())
            .collect();
        match (mode, secrets.as_slice()) {
            (Some(AuthMode::Password), []) => {
                bail!("gateway.auth.mode is password, but gateway.auth.password is not set")
            }
            (_, []) => bail!(
                "pods that share a database need the same token: set --token, CLAW_TOKEN or gateway.auth.token"
            ),
            _ if secrets.contains(&"") => bail!("the gateway's token or password is empty"),
            _ => {}
        }
        let accepted = secrets.into_iter().map(|secret| {
            let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
            let principal = Principal {
                name: "shared-secret".to_owned(),
                tenant: Tenant::default(),
                ceiling: Scope::Admin,
            };
            Credential {
                principal,
                fingerprint: hmac::sign(&key, secret.as_bytes()),
                key,
            }
        });
        Ok(Self {
            mode: if token.is_some() {
                AuthMode::Token
            } else {
                AuthMode::Password
            },
            accepted: accepted.collect(),
        })
    }

    pub(super) fn by_secret(&self, secret: &str) -> Option<&Principal> {
        self.credential(secret)
            .map(|credential| &credential.principal)
    }

    /// A token that lets this device in again, with at most `scope`, for as long as `secret` does.
    pub(super) fn device_token(
        &self,
        secret: &str,
        device_id: &str,
        scope: Option<Scope>,
    ) -> Option<String> {
        let scope = scope.map_or("", Scope::name);
        let signature = hmac::sign(
            &self.credential(secret)?.key,
            device_claim(device_id, scope).as_bytes(),
        );
        Some(format!(
            "{DEVICE_TOKEN_PREFIX}.{}.{scope}",
            URL_SAFE_NO_PAD.encode(signature)
        ))
    }

    /// Whose token it is, and the scope that it was issued for.
    pub(super) fn by_device_token(
        &self,
        token: &str,
        device_id: &str,
    ) -> Option<(&Principal, Option<Scope>)> {
        let (signature, scope) = token
            .strip_prefix(DEVICE_TOKEN_PREFIX)?
            .strip_prefix('.')?
            .split_once('.')?;
        let (claim, signature) = (
            device_claim(device_id, scope),
            URL_SAFE_NO_PAD.decode(signature).ok()?,
        );
        let issuer = self.accepted.iter().find(|credential| {
            hmac::verify(&credential.key, claim.as_bytes(), &signature).is_ok()
        })?;
        Some((&issuer.principal, Scope::from_name(scope)))
    }

    fn credential(&self, secret: &str) -> Option<&Credential> {
        let guess = secret.trim().as_bytes();
        self.accepted.iter().find(|credential| {
            hmac::verify(&credential.key, guess, credential.fingerprint.as_ref()).is_ok()
        })
    }
}

pub(super) fn looks_like_device_token(token: &str) -> bool {
    token.starts_with(DEVICE_TOKEN_PREFIX)
}

fn device_claim(device_id: &str, scope: &str) -> String {
    format!("device-token|{device_id}|{scope}")
}
