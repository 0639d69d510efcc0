//! A JWT from an OpenID Connect provider, as the token.

use std::sync::Arc;

use claw_config::OidcConfig;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Validation};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::claims::identity_from;
use super::error::{Error, Result};
use super::jwks::Jwks;
use super::principal::{Directory, Principal};
use crate::clock;

pub struct Oidc {
    config: OidcConfig,
    jwks: Arc<Jwks>,
    _refreshing: AbortOnDropHandle<()>,
}

impl Oidc {
    pub fn start(config: &OidcConfig) -> reqwest::Result<Self> {
        let jwks = Arc::new(Jwks::new(&config.issuer)?);
        Ok(Self {
            config: config.clone(),
            _refreshing: AbortOnDropHandle::new(tokio::spawn(jwks.clone().keep_fresh())),
            jwks,
        })
    }

    pub async fn verify(&self, jwt: &str, directory: &Directory) -> Result<Principal> {
        let claims = self.signed_claims(jwt).await?;
        let expires_at_ms = (claims["exp"].as_f64().unwrap_or_default() * 1000.0) as i64;
        if expires_at_ms <= clock::now_ms() {
            return Err(Error::ExpiredJwt);
        }
        let mut principal = directory.principal(identity_from(&claims, &self.config)?)?;
        principal.expires_at_ms = Some(expires_at_ms);
        Ok(principal)
    }

    async fn signed_claims(&self, jwt: &str) -> Result<Value> {
        let header = jsonwebtoken::decode_header(jwt)
            .map_err(|_| Error::InvalidJwt("it is neither a named token nor a signed JWT"))?;
        // With HMAC, whoever has read the public key could sign.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(Error::InvalidJwt(
                "it must be signed with a public-key algorithm",
            ));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&[&self.config.audience]);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.validate_nbf = true;
        // The caller checks it, without the leeway that `nbf` gets.
        validation.validate_exp = false;

        let mut fault = "no key of the issuer's has signed it";
        for key in self.jwks.keys_for(&header).await? {
            fault = match jsonwebtoken::decode(jwt, &key, &validation).map_err(|it| it.into_kind())
            {
                Ok(token) => return Ok(token.claims),
                Err(ErrorKind::InvalidIssuer) => "its issuer is not gateway.auth.oidc.issuer",
                Err(ErrorKind::InvalidAudience) => "its audience is not gateway.auth.oidc.audience",
                Err(ErrorKind::ImmatureSignature) => "it is not valid yet",
                Err(ErrorKind::MissingRequiredClaim(_)) => "it needs the claims iss, aud and exp",
                Err(_) => fault,
            };
        }
        Err(Error::InvalidJwt(fault))
    }
}

pub fn looks_like_jwt(token: &str) -> bool {
    jsonwebtoken::decode_header(token.trim()).is_ok()
}
