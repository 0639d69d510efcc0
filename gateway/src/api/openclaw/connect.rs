//! The params of `connect`, and the check of a device's Ed25519 signature over them.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use claw_protocol::{ErrorShape, Scope, VERSION};
use serde::Deserialize;
use serde_json::json;

use super::frames::Request;
use super::methods;
use crate::auth::Offer;
use crate::clock;

pub const PROTOCOL_MISMATCH: &str = "PROTOCOL_MISMATCH";
/// It is not one of the ordered scopes.
pub const APPROVALS_SCOPE: &str = "operator.approvals";
const MAX_CLOCK_SKEW_MS: u64 = 2 * 60 * 1000;
const ROLE: &str = "operator";

/// Unknown fields are ignored, because clients send some that no schema has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connect {
    min_protocol: i64,
    max_protocol: i64,
    pub client: ClientInfo,
    role: Option<String>,
    #[serde(default)]
    scopes: Vec<String>,
    #[serde(default)]
    pub caps: Vec<String>,
    auth: Option<Auth>,
    device: Option<DeviceProof>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClientInfo {
    pub id: String,
    #[serde(default)]
    mode: String,
    #[serde(default)]
    platform: String,
    device_family: Option<String>,
    time_zone: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Auth {
    token: Option<String>,
    password: Option<String>,
    device_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeviceProof {
    id: String,
    public_key: String,
    signature: String,
    signed_at: i64,
    #[serde(default)]
    nonce: String,
}

impl Connect {
    /// Fails unless the gateway can serve the client, and its device proof, if any, is valid.
    pub fn read(request: &Request, nonce: &str) -> Result<Self, ErrorShape> {
        if request.method != "connect" {
            let message = "invalid handshake: first request must be connect";
            return Err(ErrorShape::invalid(message));
        }
        let connect: Self = methods::parse(&request.params, |_| true).map_err(|problem| {
            let problem = match problem.starts_with("auth") {
                // The parser's message would quote the secret.
                true => "auth: must be an object with text in token, password or deviceToken",
                false => &problem,
            };
            ErrorShape::invalid(format!("invalid connect params: {problem}"))
        })?;
        if !(connect.min_protocol..=connect.max_protocol).contains(&VERSION) {
            let details = json!({"code": PROTOCOL_MISMATCH, "expectedProtocol": VERSION});
            return Err(ErrorShape::invalid("protocol mismatch").with_details(details));
        }
        if connect.role.as_ref().is_some_and(|role| role != ROLE) {
            return Err(ErrorShape::invalid("only the role operator is supported"));
        }
        match (connect.device.as_ref()).and_then(|proof| connect.fault_in(proof, nonce)) {
            Some((message, code)) => {
                Err(ErrorShape::invalid(message).with_details(json!({"code": code})))
            }
            None => Ok(connect),
        }
    }

    /// One that is not known counts as none.
    pub fn time_zone(&self) -> Option<String> {
        let zone = jiff::tz::TimeZone::get(self.client.time_zone.as_deref()?).ok()?;
        zone.iana_name().map(str::to_owned)
    }

    pub fn offer(&self) -> Offer<'_> {
        let field = |pick: fn(&Auth) -> &Option<String>| {
            let text = pick(self.auth.as_ref()?).as_deref();
            text.filter(|text| !text.is_empty())
        };
        Offer {
            token: field(|auth| &auth.token),
            password: field(|auth| &auth.password),
            device_token: field(|auth| &auth.device_token),
            device_id: self.device.as_ref().map(|proof| proof.id.as_str()),
            scopes: Vec::from_iter(self.scopes.iter().filter_map(|it| Scope::from_name(it))),
            asks_for_approvals: self.scopes.iter().any(|it| it == APPROVALS_SCOPE),
        }
    }

    /// A fault is a message and its `details.code`.
    fn fault_in(&self, proof: &DeviceProof, nonce: &str) -> Option<(&'static str, &'static str)> {
        let decode = |text: &str| URL_SAFE_NO_PAD_INDIFFERENT.decode(text).unwrap_or_default();
        let (public_key, signature) = (decode(&proof.public_key), decode(&proof.signature));
        if proof.id != hex::encode(digest(&SHA256, &public_key)) {
            return Some(("device identity mismatch", "DEVICE_AUTH_DEVICE_ID_MISMATCH"));
        }
        if proof.signed_at.abs_diff(clock::now_ms()) > MAX_CLOCK_SKEW_MS {
            return Some(("device signature expired", "DEVICE_AUTH_SIGNATURE_EXPIRED"));
        }
        if proof.nonce != nonce {
            return Some(("device nonce mismatch", "DEVICE_AUTH_NONCE_MISMATCH"));
        }
        let (client, auth) = (&self.client, self.auth.as_ref());
        let token = auth.and_then(|auth| auth.token.as_deref().or(auth.device_token.as_deref()));
        let (token, scopes) = (token.unwrap_or_default(), self.scopes.join(","));
        let common = format!(
            "{}|{}|{}|{ROLE}|{scopes}|{}|{token}|{nonce}",
            proof.id, client.id, client.mode, proof.signed_at
        );
        let family = client.device_family.as_deref().unwrap_or_default();
        let machine = format!("{}|{}", client.platform.trim(), family.trim()).to_ascii_lowercase();
        let key = UnparsedPublicKey::new(&ED25519, public_key);
        let is_signed = |text: String| key.verify(text.as_bytes(), &signature).is_ok();
        let is_valid =
            is_signed(format!("v3|{common}|{machine}")) || is_signed(format!("v2|{common}"));
        (!is_valid).then_some(("device signature invalid", "DEVICE_AUTH_SIGNATURE_INVALID"))
    }
}
