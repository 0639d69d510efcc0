//! The public side of one attempt to sign in.

use aws_lc_rs::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::RandomSecret;

/// A PKCE challenge. The attempt's `state` and `nonce` follow from it, so the client's verifier
/// proves all three, and no pod has to remember an attempt.
pub struct Challenge(String);

impl Challenge {
    pub fn of(verifier: &RandomSecret) -> Self {
        Self(sha256(verifier.expose()))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        (bytes.len() == SHA256_OUTPUT_LEN).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn state(&self) -> String {
        sha256(&format!("state {}", self.0))
    }

    pub fn nonce(&self) -> String {
        sha256(&format!("nonce {}", self.0))
    }
}

fn sha256(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, text.as_bytes()))
}
