//! Connecting an account: sending the user to the provider, and taking them back on any pod.

use std::time::Duration;

use rmcp::transport::AuthError;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use super::handle::{Accounts, count, hash};
use super::provider::Authorization;
use crate::domain::{Caller, Error, Result};
use crate::store::{AccountKey, Store};
use crate::transcript::new_id;

const PROVIDER_LIMIT: Duration = Duration::from_secs(25);

pub struct Begun {
    pub url: String,
    /// The browser keeps this, and shows it when it comes back.
    pub proof: String,
}

/// What the provider sent the user back with, and the proof that their browser has kept.
pub struct Callback {
    pub state: String,
    /// `None` if the provider or the user has refused.
    pub code: Option<String>,
    pub issuer: Option<String>,
    pub proof: Option<String>,
}

/// This JSON is stored, encrypted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pending {
    authorization: Authorization,
    proof_hash: String,
}

impl Accounts {
    pub async fn begin(&self, key: &AccountKey) -> Result<Begun> {
        let mut scopes = Vec::new();
        if let Ok(account) = self.find(key).await? {
            scopes = account.tokens.credentials.granted_scopes;
            scopes.extend(
                account
                    .row
                    .wanted_scopes
                    .split_whitespace()
                    .map(str::to_owned),
            );
        }
        let proof = new_id();
        let beginning = async {
            let (url, authorization) = self.provider.authorize(scopes).await?;
            let state_hash = hash(&authorization.state.csrf_token);
            let pending = Pending {
                authorization,
                proof_hash: hash(&proof),
            };
            Ok((url, state_hash, self.seal(key, &pending)?))
        };
        let (url, state_hash, sealed) = self.at_provider(beginning, Vec::new()).await?;
        self.store
            .put_authorization(key, &state_hash, &sealed)
            .await?;
        Ok(Begun {
            url: url.into(),
            proof,
        })
    }

    async fn at_provider<T>(
        &self,
        work: impl Future<Output = Result<T, AuthError>>,
        secrets: Vec<String>,
    ) -> Result<T> {
        let late = |_| {
            Err(AuthError::OAuthError(format!(
                "no answer within {PROVIDER_LIMIT:?}"
            )))
        };
        let outcome = timeout(PROVIDER_LIMIT, Box::pin(work))
            .await
            .unwrap_or_else(late);
        outcome.map_err(|error| {
            self.report(&error, secrets);
            Error::Failed(format!(
                "the sign-in service of {:?} cannot be used. Try again, or tell your administrator: the gateway's log says why",
                self.server
            ))
        })
    }
}

/// Returns the server's name. A callback in another user's hands or browser is used up and connects nothing.
pub async fn finish(
    store: &Store,
    servers: Vec<&Accounts>,
    caller: &Caller,
    user_id: &str,
    callback: Callback,
) -> Result<String> {
    let not_theirs = || {
        let origin = servers
            .first()
            .map_or("the chat page", |it| &it.provider.origin);
        Error::Invalid(format!(
            "this sign-in has expired, or you did not start it in this tab. Connect again from {origin}"
        ))
    };
    let taken = store
        .take_authorization(&caller.tenant, &hash(&callback.state))
        .await?;
    let (key, sealed) = taken.ok_or_else(not_theirs)?;
    let accounts = servers
        .iter()
        .find(|it| it.key(&caller.tenant, user_id) == key)
        .ok_or_else(not_theirs)?;
    let proof_hash = callback.proof.as_deref().map(hash);
    let pending = accounts.open::<Pending>(&key, &sealed);
    let pending = pending
        .filter(|it| Some(&it.proof_hash) == proof_hash.as_ref())
        .ok_or_else(not_theirs)?;
    let refused = || Error::Invalid(format!("access to {:?} was not granted", key.server));
    let code = callback.code.ok_or_else(refused)?;

    let secrets = vec![
        code.clone(),
        pending.authorization.state.pkce_verifier.clone(),
    ];
    let exchanging = async {
        let tokens = accounts
            .provider
            .exchange(pending.authorization, &code, callback.issuer.as_deref())
            .await?;
        accounts.seal(&key, &tokens)
    };
    let sealed = accounts.at_provider(exchanging, secrets).await?;
    let record = caller.audit_record("account-connect", None, json!({"server": key.server}));
    store
        .put_account(&key, &new_id(), &accounts.url_hash, &sealed, &record)
        .await?;
    count("connected");
    Ok(key.server)
}
