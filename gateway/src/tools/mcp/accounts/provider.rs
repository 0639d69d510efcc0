//! The requests to a server's OAuth provider, which rmcp makes. It also refuses the addresses that a
//! server's metadata must not lead to.

use claw_config::{McpOAuth, Secret};
use rmcp::transport::auth::{AuthorizationMetadata, OAuthClientConfig};
use rmcp::transport::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, InMemoryStateStore,
    StateStore, StoredAuthorizationState,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::tokens::Tokens;

pub const CALLBACK_PATH: &str = "/mcp/callback";
pub const CLIENT_DOCUMENT_PATH: &str = "/mcp/client.json";
const CLIENT_NAME: &str = "Claw Gateway";
const OFFLINE_SCOPE: &str = "offline_access";

pub struct Provider {
    pub server_url: Secret,
    pub settings: McpOAuth,
    /// The gateway's public origin.
    pub origin: String,
}

/// What the pod that the user comes back to needs. This JSON is stored, encrypted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Authorization {
    pub state: StoredAuthorizationState,
    client_id: String,
    client_secret: Option<String>,
}

/// The gateway's client metadata document.
pub fn client_document(origin: &str) -> Value {
    json!({
        "client_id": format!("{origin}{CLIENT_DOCUMENT_PATH}"),
        "client_name": CLIENT_NAME,
        "redirect_uris": [format!("{origin}{CALLBACK_PATH}")],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    })
}

impl Provider {
    /// Where to send the user, to grant the first scopes and `more_scopes`.
    pub async fn authorize(
        &self,
        more_scopes: Vec<String>,
    ) -> Result<(Url, Authorization), AuthError> {
        let (mut manager, metadata) = self.discover().await?;
        if metadata.code_challenge_methods_supported.is_none() {
            return Err(AuthError::PkceUnsupported);
        }
        let mut scopes = match &self.settings.scope {
            Some(scopes) => scopes.split_whitespace().map(str::to_owned).collect(),
            None => manager.select_initial_scopes(&[]).await,
        };
        scopes.extend(more_scopes);
        if !scopes.is_empty() {
            let supported = metadata.scopes_supported.iter().flatten();
            scopes.extend(supported.filter(|it| *it == OFFLINE_SCOPE).cloned());
        }
        scopes.sort();
        scopes.dedup();
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));

        let (client_id, client_secret) = match self.known_client(&metadata) {
            Some(id) => (id, None),
            None => {
                // The registration takes its application type from the client that is set.
                manager.configure_client(self.client("", None))?;
                let client = manager
                    .register_client(CLIENT_NAME, &self.redirect_uri(), &scopes)
                    .await?;
                (client.client_id, client.client_secret)
            }
        };
        manager.configure_client(self.client(&client_id, client_secret.clone()))?;
        let states = InMemoryStateStore::new();
        manager.set_state_store(states.clone());
        let mut url = Url::parse(&manager.get_authorization_url(&scopes).await?)?;
        if scopes.contains(&OFFLINE_SCOPE) {
            // OpenID Connect ignores that scope without this.
            url.query_pairs_mut().append_pair("prompt", "consent");
        }
        let name = url.query_pairs().filter(|(name, _)| name == "state").last();
        let name = name
            .map(|(_, value)| value.into_owned())
            .unwrap_or_default();
        let state = states
            .load(&name)
            .await?
            .ok_or(AuthError::AuthorizationRequired)?;
        Ok((
            url,
            Authorization {
                state,
                client_id,
                client_secret,
            },
        ))
    }

    pub async fn exchange(
        &self,
        authorization: Authorization,
        code: &str,
        issuer: Option<&str>,
    ) -> Result<Tokens, AuthError> {
        let Authorization {
            state,
            client_id,
            client_secret,
        } = authorization;
        let (mut manager, metadata) = self.discover().await?;
        if metadata.issuer != state.expected_issuer {
            return Err(AuthError::MetadataError(
                "the server now names another provider".to_owned(),
            ));
        }
        let (states, stored, name) = (
            InMemoryStateStore::new(),
            InMemoryCredentialStore::new(),
            state.csrf_token.clone(),
        );
        states.save(&name, state).await?;
        manager.set_state_store(states);
        manager.set_credential_store(stored.clone());
        manager.configure_client(self.client(&client_id, client_secret.clone()))?;
        manager
            .exchange_code_for_token_with_issuer(code, &name, issuer)
            .await?;
        tokens_in(stored, client_secret).await
    }

    /// `None` if the provider refuses, so that only the user can get new tokens.
    pub async fn refresh(&self, tokens: &Tokens) -> Result<Option<Tokens>, AuthError> {
        let (mut manager, _) = self.discover().await?;
        let (stored, client_id) = (
            InMemoryCredentialStore::new(),
            &tokens.credentials.client_id,
        );
        stored.save(tokens.credentials.clone()).await?;
        manager.set_credential_store(stored.clone());
        manager.configure_client(self.client(client_id, tokens.client_secret.clone()))?;
        match manager.refresh_token().await {
            Ok(_) => tokens_in(stored, tokens.client_secret.clone())
                .await
                .map(Some),
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            // The provider has forgotten the registration. A mistyped secret in the settings must not end any account.
            Err(AuthError::TokenRefreshFailed(why))
                if why.contains("invalid_client") && !self.is_configured(client_id) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Every step starts with this, because rmcp takes the `resource` to send only from its own discovery.
    async fn discover(&self) -> Result<(AuthorizationManager, AuthorizationMetadata), AuthError> {
        let url = self.server_url.expose();
        let mut manager = match self.settings.allow_private_addresses {
            Some(true) => AuthorizationManager::new_allowing_private_addresses(url).await?,
            _ => AuthorizationManager::new(url).await?,
        };
        if let Some(issuer) = &self.settings.issuer {
            manager.set_expected_issuer(issuer.trim())?;
        }
        let found = manager.resolve_metadata().await?;
        if !found.source.is_discovered() {
            return Err(AuthError::NoAuthorizationSupport);
        }
        let metadata = found.metadata;
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
        // The page opens the first of these, so it must not be a script either.
        if !endpoints
            .into_iter()
            .chain(&metadata.registration_endpoint)
            .all(|it| is_secure(it))
        {
            return Err(AuthError::MetadataError(
                "the provider's addresses must start with https://".to_owned(),
            ));
        }
        manager.set_metadata(metadata.clone());
        Ok((manager, metadata))
    }

    /// The client id, unless the gateway has to register. Its own document comes last, because a
    /// provider often cannot reach a company's gateway.
    fn known_client(&self, metadata: &AuthorizationMetadata) -> Option<String> {
        let support = metadata
            .additional_fields
            .get("client_id_metadata_document_supported");
        let own = metadata
            .registration_endpoint
            .is_none()
            .then(|| format!("{}{CLIENT_DOCUMENT_PATH}", self.origin));
        let document = self.settings.client_metadata_url.clone().or(own);
        let id = self
            .settings
            .client_id
            .clone()
            .or(document.filter(|_| support == Some(&Value::Bool(true))));
        id.map(|it| it.trim().to_owned())
    }

    fn is_configured(&self, client_id: &str) -> bool {
        self.settings.client_id.as_deref().map(str::trim) == Some(client_id)
    }

    fn client(&self, id: &str, registered_secret: Option<String>) -> OAuthClientConfig {
        let mut client =
            OAuthClientConfig::new(id, self.redirect_uri()).with_application_type("web");
        let configured = self
            .settings
            .client_secret
            .as_ref()
            .filter(|_| self.is_configured(id));
        client.client_secret = configured
            .map(|it| it.expose().trim().to_owned())
            .or(registered_secret);
        client
    }

    fn redirect_uri(&self) -> String {
        format!("{}{CALLBACK_PATH}", self.origin)
    }
}

fn is_secure(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| {
        url.scheme() == "https" || (url.scheme() == "http" && claw_config::is_loopback(&url))
    })
}

async fn tokens_in(
    stored: InMemoryCredentialStore,
    client_secret: Option<String>,
) -> Result<Tokens, AuthError> {
    let credentials = stored
        .load()
        .await?
        .ok_or(AuthError::AuthorizationRequired)?;
    Ok(Tokens {
        credentials,
        client_secret,
    })
}
