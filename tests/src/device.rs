use aws_lc_rs::{
    digest::{SHA256, digest},
    signature::{Ed25519KeyPair, KeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::{Socket, items};

/// A client's Ed25519 identity.
pub struct Device(Ed25519KeyPair);

impl Device {
    pub fn generate() -> Self {
        Self(Ed25519KeyPair::generate().unwrap())
    }

    /// The `device` field for these params of `connect`, in answer to `challenge`.
    pub fn proof(&self, params: &Value, challenge: &Value) -> Value {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let key = self.0.public_key().as_ref();
        let id = hex::encode(digest(&SHA256, key));
        let (client, auth) = (&params["client"], &params["auth"]);
        let scopes: Vec<_> = items(&params["scopes"]).iter().map(text).collect();
        let signed = [
            "v3".into(),
            id.clone(),
            text(&client["id"]),
            text(&client["mode"]),
            text(&params["role"]),
            scopes.join(","),
            challenge["ts"].to_string(),
            text(auth.get("token").unwrap_or(&auth["deviceToken"])),
            text(&challenge["nonce"]),
            text(&client["platform"]).to_lowercase(),
            text(&client["deviceFamily"]).to_lowercase(),
        ];
        json!({
            "id": id,
            "publicKey": BASE64_URL_SAFE_NO_PAD.encode(key),
            "signature": BASE64_URL_SAFE_NO_PAD.encode(self.0.sign(signed.join("|").as_bytes())),
            "signedAt": challenge["ts"],
            "nonce": challenge["nonce"],
        })
    }

    /// Sends `connect` with a valid proof, and returns the response, whatever it is.
    pub async fn handshake(&self, url: &str, mut params: Value) -> (Socket, Value) {
        let mut socket = Socket::open(url).await;
        params["device"] = self.proof(&params, &socket.challenge);
        let response = socket.request("connect", params).await;
        (socket, response)
    }
}
