//! The stored accounts of one server, and what state each is in.

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use claw_config::{McpServer, Secret};
use rmcp::transport::AuthError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keys::EncryptionKeys;
use super::provider::Provider;
use super::tokens::Tokens;
use crate::domain::Tenant;
use crate::metrics::METRICS;
use crate::store::{AccountKey, Store, StoreError, StoredAccount};
use crate::tools::mcp::redaction;
use crate::transcript::headline;

const MAX_SEALED_BYTES: usize = 64 * 1024;
const MAX_WANTED_SCOPES_BYTES: usize = 2048;
const MAX_CAUSE_CHARS: usize = 500;

pub struct Accounts {
    pub(super) server: String,
    pub(super) url_hash: String,
    pub(super) provider: Provider,
    pub(super) store: Arc<Store>,
    keys: Arc<EncryptionKeys>,
}

#[derive(Clone)]
pub struct Account {
    pub row: StoredAccount,
    pub tokens: Tokens,
}

#[derive(Clone, Copy, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AccountState {
    Disconnected,
    Connected,
    /// The server has refused a call for want of a scope.
    NeedsScope,
    /// The provider has refused the tokens.
    Expired,
    /// This pod lacks the key that it is encrypted with.
    Unreadable,
}

/// Why a server cannot be used.
pub enum Unusable {
    /// Until the user connects.
    Account(AccountState),
    /// For now. Only the log has the cause.
    Unavailable,
}

impl From<StoreError> for Unusable {
    fn from(error: StoreError) -> Self {
        tracing::warn!("cannot use a connected account: {error}");
        Self::Unavailable
    }
}

impl Account {
    pub fn state(&self) -> AccountState {
        match self.row.wanted_scopes.is_empty() {
            true => AccountState::Connected,
            false => AccountState::NeedsScope,
        }
    }
}

impl Accounts {
    /// `None` for a server without `auth: oauth`.
    pub fn new(
        name: &str,
        server: &McpServer,
        origin: Option<String>,
        keys: Option<&Arc<EncryptionKeys>>,
        store: &Arc<Store>,
    ) -> Option<Self> {
        let server_url = server.auth.and(server.url.clone())?;
        Some(Self {
            server: name.to_owned(),
            url_hash: hash(server_url.expose()),
            provider: Provider {
                server_url,
                settings: server.oauth.clone(),
                origin: origin.expect("the settings have been validated"),
            },
            store: store.clone(),
            keys: keys
                .expect("a pod with such a server starts only with a key")
                .clone(),
        })
    }

    pub fn key(&self, tenant: &Tenant, user_id: &str) -> AccountKey {
        AccountKey {
            tenant: tenant.clone(),
            user_id: user_id.to_owned(),
            server: self.server.clone(),
        }
    }

    /// It is read at each use, so that disconnecting holds on every pod at once.
    pub async fn find(
        &self,
        key: &AccountKey,
    ) -> Result<Result<Account, AccountState>, StoreError> {
        let row = self.store.account(key).await?;
        let Some(row) = row.filter(|it| it.url_hash == self.url_hash) else {
            return Ok(Err(AccountState::Disconnected));
        };
        let Some(sealed) = &row.sealed else {
            return Ok(Err(AccountState::Expired));
        };
        let Some(tokens) = self.open(key, sealed) else {
            count("unreadable");
            return Ok(Err(AccountState::Unreadable));
        };
        Ok(Ok(Account { row, tokens }))
    }

    /// The user is asked for these `scopes` too when they connect again.
    pub async fn want_scopes(&self, account: &Account, scopes: &str) -> Unusable {
        let all = format!("{} {scopes}", account.row.wanted_scopes);
        let wanted = Vec::from_iter(BTreeSet::from_iter(all.split_whitespace())).join(" ");
        if wanted.len() <= MAX_WANTED_SCOPES_BYTES
            && let Err(error) = self.store.want_scopes(&account.row, &wanted).await
        {
            return error.into();
        }
        Unusable::Account(AccountState::NeedsScope)
    }

    pub(super) fn seal(
        &self,
        key: &AccountKey,
        value: &impl Serialize,
    ) -> Result<String, AuthError> {
        let bytes = serde_json::to_vec(value).expect("it is plain data");
        match bytes.len() <= MAX_SEALED_BYTES {
            true => Ok(self.keys.seal(key, &self.url_hash, bytes)),
            false => Err(AuthError::OAuthError(
                "the provider's answer is too large".to_owned(),
            )),
        }
    }

    pub(super) fn open<T: DeserializeOwned>(&self, key: &AccountKey, sealed: &str) -> Option<T> {
        serde_json::from_slice(&self.keys.open(key, &self.url_hash, sealed)?).ok()
    }

    /// Logs a failure at the provider, without the `secrets` that it was sent.
    pub(super) fn report(&self, error: &AuthError, mut secrets: Vec<String>) {
        count("provider_failed");
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
        let why = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
        let Provider {
            server_url,
            settings,
            ..
        } = &self.provider;
        let query = server_url.expose().split(['?', '=', '&']).skip(1);
        let configured = settings.client_secret.iter().map(Secret::expose);
        secrets.extend(
            configured
                .chain([server_url.expose()])
                .chain(query)
                .map(|it| it.trim().to_owned()),
        );
        let why = headline(&redaction::without(secrets, why), MAX_CAUSE_CHARS);
        let is_about_discovery = matches!(
            error,
            AuthError::DiscoveryRequestFailed { .. }
                | AuthError::AuthorizationServersUnavailable { .. }
                | AuthError::NoAuthorizationSupport
        );
        let advice = match is_about_discovery && settings.allow_private_addresses != Some(true) {
            true => {
                ". If it or the server is at a private address, set oauth.allowPrivateAddresses"
            }
            false => "",
        };
        tracing::warn!(
            server = self.server,
            "an MCP server's OAuth provider cannot be used: {why}{advice}"
        );
    }
}

pub(super) fn count(event: &str) {
    METRICS.account_events.with_label_values(&[event]).inc();
}

pub(super) fn hash(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}
