//! The gateway as a client of the OpenID Connect provider: the code flow, and refreshing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use claw_config::is_protected_url;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{RequestBuilder, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::claims::identity_from;
use super::cookies::Cookies;
use super::error::{Error, Result};
use super::jwks::read_json;
use super::oidc::Oidc;
use super::{Challenge, RandomSecret};
use crate::clock;
use crate::domain::Identity;
use crate::metrics::InternalError;
use crate::transcript::headline;

pub const SIGN_IN_PATH: &str = "/auth/sign-in";
pub const CALLBACK_PATH: &str = "/auth/callback";
pub const TERMINAL_PATH: &str = "/auth/terminal";
pub const SIGN_OUT_PATH: &str = "/auth/sign-out";

const REQUEST_LIMIT: Duration = Duration::from_secs(10);
/// A change at the provider shows within this time, however long its tokens last.
const LONGEST_UNREFRESHED_MS: i64 = 15 * 60 * 1000;
const CLOCK_SKEW_MS: i64 = 60_000;
/// These say nothing about the user. `invalid_client` is a fault in the gateway's settings.
const PASSING_ERRORS: [&str; 4] = [
    "invalid_client",
    "server_error",
    "slow_down",
    "temporarily_unavailable",
];
const UNREACHABLE: Error = Error::Unavailable(
    "the identity provider cannot be reached, or refuses the gateway: its log says why",
);
/// What a form escapes, as Basic credentials must be. Some providers do not decode the rest.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub struct OidcClient {
    oidc: Arc<Oidc>,
    id: String,
    pub cookies: Cookies,
}

/// What the provider last gave for a sign-in. This JSON is stored, sealed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    refresh_token: Option<String>,
    id_claims: Map<String, Value>,
    user_info: Map<String, Value>,
    /// How long after it was issued it should be refreshed.
    pub fresh_for_ms: i64,
}

impl Issued {
    pub fn can_be_refreshed(&self) -> bool {
        self.refresh_token.is_some()
    }
}

impl OidcClient {
    /// `None` without `clientId`.
    pub fn new(oidc: &Arc<Oidc>, public_origin: Option<String>) -> Option<Self> {
        Some(Self {
            id: oidc.config.client_id.as_deref()?.trim().to_owned(),
            cookies: Cookies {
                origin: public_origin?,
            },
            oidc: oidc.clone(),
        })
    }

    /// The public URL of one of the gateway's paths.
    pub fn url_of(&self, path: &str) -> String {
        format!("{}{path}", self.cookies.origin)
    }

    pub async fn authorization_url(&self, challenge: &Challenge, state: &str) -> Result<Url> {
        let metadata = self.oidc.jwks.metadata().await?;
        let mut url = endpoint(&metadata, "authorization_endpoint").map_err(unreachable)?;
        url.query_pairs_mut()
            .extend_pairs([
                ("response_type", "code"),
                ("client_id", &self.id),
                ("redirect_uri", &self.url_of(CALLBACK_PATH)),
                ("scope", &self.scopes(&metadata)),
                ("state", state),
                ("nonce", &challenge.nonce()),
                ("code_challenge", challenge.as_str()),
                ("code_challenge_method", "S256"),
            ])
            .extend_pairs(&self.oidc.config.authorization_params);
        Ok(url)
    }

    /// Google refuses `offline_access`, and Entra and Okta give no refresh token without it.
    fn scopes(&self, metadata: &Value) -> String {
        let config = &self.oidc.config;
        let groups = config.groups_claim.as_ref().map(|_| "groups");
        let usual = ["profile", "email", "offline_access"]
            .into_iter()
            .chain(groups);
        let mut scopes =
            match &config.scopes {
                Some(scopes) => Vec::from_iter(scopes.iter().flat_map(|it| it.split_whitespace())),
                None => Vec::from_iter(usual.filter(|it| {
                    lists(metadata, "scopes_supported", it).unwrap_or(*it != "groups")
                })),
            };
        scopes.retain(|it| *it != "openid");
        scopes.insert(0, "openid");
        scopes.join(" ")
    }

    pub async fn redeem(&self, code: &str, verifier: &RandomSecret) -> Result<Issued> {
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.url_of(CALLBACK_PATH)),
            ("code_verifier", verifier.expose()),
        ];
        let mut issued = Issued::default();
        self.obtain(&grant, &mut issued).await?;
        let nonce = Challenge::of(verifier).nonce();
        match issued.id_claims.get("nonce") {
            Some(sent) if *sent == nonce => Ok(issued),
            _ => Err(Error::InvalidJwt(
                "the provider gave no ID token with this attempt's nonce",
            )),
        }
    }

    /// Even after [`Error::Unavailable`], `issued` may hold a new refresh token, which must be kept.
    pub async fn refresh(&self, issued: &mut Issued) -> Result<()> {
        let token = issued.refresh_token.clone().ok_or(Error::SignedOut)?;
        let grant = [("grant_type", "refresh_token"), ("refresh_token", &token)];
        self.obtain(&grant, issued).await
    }

    pub fn identity(&self, issued: &Issued) -> Result<Identity> {
        let mut claims = issued.user_info.clone();
        claims.extend(issued.id_claims.clone());
        identity_from(&claims.into(), &self.oidc.config)
    }

    async fn obtain(&self, grant: &[(&str, &str)], issued: &mut Issued) -> Result<()> {
        let metadata = self.oidc.jwks.metadata().await?;
        let tokens = self.tokens(&metadata, grant).await?;
        if let Some(token) = tokens["refresh_token"].as_str() {
            issued.refresh_token = Some(token.to_owned());
        }
        let id_claims = match tokens["id_token"].as_str() {
            Some(jwt) => Some(self.id_claims(jwt).await?),
            None => None,
        };
        let user_info = self
            .user_info(&metadata, &tokens)
            .await
            .map_err(unreachable)?;
        // Going on without it could take the user out of their groups.
        if user_info.is_none() && !issued.user_info.is_empty() {
            return Err(unreachable(anyhow!(
                "its userinfo endpoint has stopped answering"
            )));
        }

        let mut subjects = Vec::from_iter(issued.id_claims.get("sub"));
        subjects.extend(id_claims.as_ref().map(|it| &it["sub"]));
        subjects.extend(user_info.as_ref().and_then(|it| it.get("sub")));
        if subjects.iter().any(|it| *it != subjects[0]) {
            return Err(Error::InvalidJwt(
                "the provider's answers are about different users",
            ));
        }
        match (id_claims, user_info) {
            (Some(Value::Object(claims)), user_info) => {
                (issued.id_claims, issued.user_info) = (claims, user_info.unwrap_or_default());
            }
            // A refresh need not bring an ID token. What userinfo tells is then newer than the old one.
            (_, Some(user_info)) => {
                let is_told = |name: &String| {
                    user_info.contains_key(name) || issued.user_info.contains_key(name)
                };
                issued
                    .id_claims
                    .retain(|name, _| name == "sub" || !is_told(name));
                issued
                    .id_claims
                    .insert("iat".to_owned(), (clock::now_ms() / 1000).into());
                issued.user_info = user_info;
            }
            (_, None) => {}
        }
        // Entra's first version gives the number as text.
        let lifetime = &tokens["expires_in"];
        let seconds = lifetime
            .as_i64()
            .or_else(|| lifetime.as_str()?.parse().ok());
        let three_quarters_ms = seconds.map_or(i64::MAX, |it| it.saturating_mul(750));
        issued.fresh_for_ms = three_quarters_ms.clamp(1000, LONGEST_UNREFRESHED_MS);
        Ok(())
    }

    async fn id_claims(&self, jwt: &str) -> Result<Value> {
        let claims = self.oidc.signed_claims(jwt, &self.id).await.map_err(|error| match error {
            // The usual words would name `audience`.
            Error::InvalidJwt(_) => Error::InvalidJwt("the ID token is not signed by oidc.issuer for oidc.clientId, or is not valid yet"),
            other => other,
        })?;
        let expires_at_ms = (claims["exp"].as_f64().unwrap_or_default() * 1000.0) as i64;
        (expires_at_ms > clock::now_ms() - CLOCK_SKEW_MS)
            .then_some(claims)
            .ok_or(Error::ExpiredJwt)
    }

    /// Redeems a code that does not exist. A provider that knows the client objects only to the code.
    pub async fn check(&self) -> anyhow::Result<()> {
        let metadata = self.oidc.jwks.metadata().await?;
        endpoint(&metadata, "authorization_endpoint")?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", "none"),
            ("redirect_uri", &self.url_of(CALLBACK_PATH)),
        ];
        let (status, body) = self.ask_for_tokens(&metadata, &grant).await?;
        let error = body["error"].as_str().unwrap_or_default();
        anyhow::ensure!(
            matches!(error, "invalid_grant" | "invalid_request"),
            "it does not accept oidc.clientId and oidc.clientSecret: {status} {}",
            headline(error, 100)
        );
        Ok(())
    }

    async fn ask_for_tokens(
        &self,
        metadata: &Value,
        grant: &[(&str, &str)],
    ) -> anyhow::Result<(StatusCode, Value)> {
        let url = endpoint(metadata, "token_endpoint")?;
        let (mut request, mut form) = (self.oidc.jwks.http.post(url), grant.to_vec());
        let takes_basic = lists(
            metadata,
            "token_endpoint_auth_methods_supported",
            "client_secret_basic",
        );
        match self
            .oidc
            .config
            .client_secret
            .as_ref()
            .map(|it| it.expose().trim())
        {
            Some(secret) if takes_basic.unwrap_or(true) => {
                let escaped = |text| utf8_percent_encode(text, ESCAPED);
                request = request.basic_auth(escaped(self.id.as_str()), Some(escaped(secret)));
            }
            secret => {
                form.push(("client_id", &self.id));
                form.extend(secret.map(|it| ("client_secret", it)));
            }
        }
        let (status, body) = send(request.form(&form)).await?;
        Ok((status, body.unwrap_or_default()))
    }

    async fn tokens(&self, metadata: &Value, grant: &[(&str, &str)]) -> Result<Value> {
        let (status, body) = self
            .ask_for_tokens(metadata, grant)
            .await
            .map_err(unreachable)?;
        if status.is_success() && body["access_token"].is_string() {
            return Ok(body);
        }
        let text = |name: &str| body[name].as_str().unwrap_or_default();
        let why = headline(
            &format!("{} {}", text("error"), text("error_description")),
            300,
        );
        // Keycloak answers a wrong client secret with 401 and `unauthorized_client`.
        let is_refusal = matches!(status, StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN)
            && !text("error").is_empty()
            && !PASSING_ERRORS.contains(&text("error"));
        Err(match is_refusal {
            true => Error::RefusedByProvider(why),
            false => unreachable(anyhow!("its token endpoint gave {status} {why}")),
        })
    }

    /// `None` if there is no such endpoint, or it does not take this access token, as Entra's does
    /// not when the token is for another API.
    async fn user_info(
        &self,
        metadata: &Value,
        tokens: &Value,
    ) -> anyhow::Result<Option<Map<String, Value>>> {
        if metadata["userinfo_endpoint"].is_null() {
            return Ok(None);
        }
        let request = self
            .oidc
            .jwks
            .http
            .get(endpoint(metadata, "userinfo_endpoint")?);
        let token = tokens["access_token"].as_str().unwrap_or_default();
        match send(request.bearer_auth(token)).await? {
            (StatusCode::OK, Ok(Value::Object(claims))) => Ok(Some(claims)),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => Ok(None),
            (status, _) => Err(anyhow!(
                "its userinfo endpoint gave {status}, and no claims as JSON"
            )),
        }
    }
}

async fn send(request: RequestBuilder) -> anyhow::Result<(StatusCode, anyhow::Result<Value>)> {
    let request = request
        .header("accept", "application/json")
        .timeout(REQUEST_LIMIT);
    let response = request.send().await?;
    Ok((response.status(), read_json(response).await))
}

fn endpoint(metadata: &Value, name: &str) -> anyhow::Result<Url> {
    let url = metadata[name].as_str().filter(|url| is_protected_url(url));
    Ok(url
        .with_context(|| format!("it has no https {name}"))?
        .parse()?)
}

/// `None` if the provider has no such list.
fn lists(metadata: &Value, list: &str, item: &str) -> Option<bool> {
    Some(metadata[list].as_array()?.iter().any(|it| it == item))
}

fn unreachable(cause: anyhow::Error) -> Error {
    InternalError::IdentityProvider
        .report(format_args!("cannot use the identity provider: {cause:#}"));
    UNREACHABLE
}
