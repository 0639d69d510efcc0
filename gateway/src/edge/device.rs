//! Device proofs: an Ed25519 signature over the challenge and what the client asks for.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use serde::Deserialize;

use super::handshake::Connect;
use crate::clock;

const MAX_CLOCK_SKEW_MS: u64 = 2 * 60 * 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceProof {
    pub id: String,
    public_key: String,
    signature: String,
    signed_at: i64,
    #[serde(default)]
    nonce: String,
}

impl DeviceProof {
    /// A failure is a message and its `details.code`.
    pub fn verify(
        &self,
        connect: &Connect,
        nonce: &str,
    ) -> Result<(), (&'static str, &'static str)> {
        let decode = |text: &str| URL_SAFE_NO_PAD_INDIFFERENT.decode(text).unwrap_or_default();
        let public_key = decode(&self.public_key);
        if self.id != hex::encode(digest(&SHA256, &public_key)) {
            return Err(("device identity mismatch", "DEVICE_AUTH_DEVICE_ID_MISMATCH"));
        }
        if self.signed_at.abs_diff(clock::now_ms()) > MAX_CLOCK_SKEW_MS {
            return Err(("device signature expired", "DEVICE_AUTH_SIGNATURE_EXPIRED"));
        }
        if self.nonce != nonce {
            return Err(("device nonce mismatch", "DEVICE_AUTH_NONCE_MISMATCH"));
        }
        let Connect { client, auth, .. } = connect;
        let token = auth
            .as_ref()
            .and_then(|auth| auth.token.as_deref().or(auth.device_token.as_deref()))
            .unwrap_or_default();
        let scopes = connect.scopes.join(",");
        let common = [
            &self.id,
            &client.id,
            &client.mode,
            connect.role(),
            &scopes,
            &self.signed_at.to_string(),
            token,
            nonce,
        ]
        .join("|");
        let lowered = |text: &str| text.trim().to_ascii_lowercase();
        let family = client.device_family.as_deref().unwrap_or_default();
        let versions = [
            format!(
                "v3|{common}|{}|{}",
                lowered(&client.platform),
                lowered(family)
            ),
            format!("v2|{common}"),
        ];
        let (key, signature) = (
            UnparsedPublicKey::new(&ED25519, public_key),
            decode(&self.signature),
        );
        if versions
            .iter()
            .any(|signed| key.verify(signed.as_bytes(), &signature).is_ok())
        {
            Ok(())
        } else {
            Err(("device signature invalid", "DEVICE_AUTH_SIGNATURE_INVALID"))
        }
    }
}
