//! What a provider has issued for an account.

use rmcp::transport::StoredCredentials;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::clock;

/// A token is refreshed this long before it ends, or after half of its life if that is later.
const MARGIN_MS: i64 = 60_000;

/// This JSON is stored, encrypted.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub credentials: StoredCredentials,
    /// Of a client that the gateway has registered.
    pub client_secret: Option<String>,
}

impl Tokens {
    pub fn access(&self) -> String {
        self.text("access_token").unwrap_or_default()
    }

    pub fn can_refresh(&self) -> bool {
        self.text("refresh_token").is_some()
    }

    pub fn secrets(&self) -> Vec<String> {
        let tokens = ["access_token", "refresh_token", "id_token"].map(|name| self.text(name));
        tokens
            .into_iter()
            .flatten()
            .chain(self.client_secret.clone())
            .collect()
    }

    pub fn is_due(&self) -> bool {
        self.life()
            .is_some_and(|(whole, left)| left < MARGIN_MS.min(whole / 2))
    }

    pub fn has_ended(&self) -> bool {
        self.life().is_some_and(|(_, left)| left <= 0)
    }

    /// The access token's whole life and what is left of it, in milliseconds.
    fn life(&self) -> Option<(i64, i64)> {
        let seconds = json!(self.credentials.token_response)["expires_in"].as_i64()?;
        let age = clock::now_ms() - self.credentials.token_received_at?.cast_signed() * 1000;
        let whole = seconds.saturating_mul(1000);
        Some((whole, whole.saturating_sub(age)))
    }

    fn text(&self, name: &str) -> Option<String> {
        json!(self.credentials.token_response)[name]
            .as_str()
            .map(str::to_owned)
    }
}
