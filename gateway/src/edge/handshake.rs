//! Challenge, `connect` and `hello-ok`.

use std::time::Duration;

use claw_config::AuthMode;
use claw_protocol::{
    ErrorCode, ErrorShape, MAX_BUFFERED_BYTES, MAX_PAYLOAD, Scope, VERSION, capability,
};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Edge;
use super::auth::{self, Credentials, Principal};
use super::connection::TICK_INTERVAL;
use super::device::DeviceProof;
use super::events::EVENT_NAMES;
use super::frames::{self, BadFrame, EventFrame, Request};
use super::origin::Origin;
use super::socket::{self, Close, MAX_HANDSHAKE_BYTES, Socket};
use crate::clock;
use crate::rpc::{self, MAX_ATTACHMENT_BYTES, MAX_IMAGE_BYTES, METHODS, without_nulls};
use crate::run::Caller;
use crate::transcript::new_id;

pub const HANDSHAKE_LIMIT: Duration = Duration::from_secs(15);

/// Read leniently: clients send fields that no schema has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connect {
    min_protocol: i64,
    max_protocol: i64,
    pub client: ClientInfo,
    role: Option<String>,
    #[serde(default)]
    pub scopes: Vec<String>,
    #[serde(default)]
    caps: Vec<String>,
    pub auth: Option<Auth>,
    device: Option<DeviceProof>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClientInfo {
    pub id: String,
    #[serde(default)]
    pub mode: String,
    #[serde(default)]
    pub platform: String,
    pub device_family: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Auth {
    pub token: Option<String>,
    password: Option<String>,
    pub device_token: Option<String>,
}

impl Connect {
    pub fn role(&self) -> &str {
        self.role.as_deref().unwrap_or("operator")
    }
}

/// A client that has been let in, and has yet to be told so.
pub struct Admitted {
    pub caller: Caller,
    pub can_page: bool,
    pub is_session_scoped: bool,
    pub wants_tool_events: bool,
    pub is_delta_only: bool,
    pub hello: String,
}

struct Grant<'a> {
    principal: &'a Principal,
    method: &'static str,
    device_token: Option<String>,
}

pub async fn greet(
    edge: &Edge,
    socket: &mut Socket,
    origin: Option<Origin>,
) -> Result<Admitted, Close> {
    let nonce = new_id();
    socket
        .send(
            EventFrame::new(
                "connect.challenge",
                &json!({"nonce": nonce, "ts": clock::now_ms()}),
            )
            .unnumbered(),
        )
        .await?;
    let frame = loop {
        if let Some(frame) = socket::receive(&mut socket.0).await? {
            break frame;
        }
    };
    if frame.len() > MAX_HANDSHAKE_BYTES {
        return Err(Close::TOO_LARGE);
    }
    let (response, close) = match Request::parse(&frame) {
        Err(BadFrame::NotJson) => return Err(Close::NOT_JSON),
        Err(BadFrame::NotRequest(response)) => (response, Close::REFUSED),
        Ok(request) => match admit(edge, &request, &nonce, origin) {
            Ok(admitted) => return Ok(admitted),
            Err(error) => {
                tracing::debug!("refused a connection: {error}");
                let is_mismatch = error
                    .details
                    .as_ref()
                    .is_some_and(|details| details["code"] == "PROTOCOL_MISMATCH");
                (
                    frames::response(&request.id, &Err(error.into())),
                    if is_mismatch {
                        Close::PROTOCOL_MISMATCH
                    } else {
                        Close::REFUSED
                    },
                )
            }
        },
    };
    socket.send(response).await?;
    Err(close)
}

fn admit(
    edge: &Edge,
    request: &Request,
    nonce: &str,
    origin: Option<Origin>,
) -> Result<Admitted, ErrorShape> {
    if request.method != "connect" {
        return Err(ErrorShape::invalid(
            "invalid handshake: first request must be connect",
        ));
    }
    let connect: Connect = rpc::parse(&request.params, |_| true)
        .map_err(|problem| ErrorShape::invalid(format!("invalid connect params: {problem}")))?;
    if !(connect.min_protocol..=connect.max_protocol).contains(&VERSION) {
        let details = json!({"code": "PROTOCOL_MISMATCH", "expectedProtocol": VERSION});
        return Err(ErrorShape::invalid("protocol mismatch").with_details(details));
    }
    if connect.role() != "operator" {
        return Err(ErrorShape::invalid("only the role operator is supported"));
    }
    origin.map_or(Ok(()), |origin| origin.check(&edge.allowed_origins))?;
    if let Some(proof) = &connect.device {
        proof
            .verify(&connect, nonce)
            .map_err(|(message, code)| refused(message, code))?;
    }

    let mut scopes: Vec<_> = connect
        .scopes
        .iter()
        .filter_map(|name| Scope::from_name(name))
        .collect();
    let grant = authenticate(&edge.credentials, &connect, scopes.iter().copied().max())?;
    scopes.retain(|&scope| scope <= grant.principal.ceiling);
    let connection_id = new_id();
    let caller = Caller {
        tenant: grant.principal.tenant.clone(),
        home: None,
        name: grant.principal.name.clone(),
        owner: connect.device.as_ref().map_or_else(
            || format!("connection:{connection_id}"),
            |proof| format!("device:{}", proof.id),
        ),
        scope: scopes.iter().copied().max(),
    };
    let auth = without_nulls(
        json!({"method": grant.method, "role": "operator", "scopes": scopes, "deviceToken": grant.device_token}),
    );
    let has_cap = |name: &str| connect.caps.iter().any(|cap| cap == name);
    Ok(Admitted {
        can_page: !connect.client.id.starts_with("openclaw-"),
        is_session_scoped: has_cap(capability::SESSION_SCOPED_EVENTS),
        wants_tool_events: has_cap(capability::TOOL_EVENTS),
        is_delta_only: has_cap(capability::DELTA_ONLY),
        hello: frames::response(&request.id, &Ok(hello(edge, &connection_id, &auth))),
        caller,
    })
}

/// Either secret may come in either field, and a device token also as `token`.
fn authenticate<'a>(
    credentials: &'a Credentials,
    connect: &Connect,
    asked: Option<Scope>,
) -> Result<Grant<'a>, ErrorShape> {
    let field = |pick: fn(&Auth) -> &Option<String>| {
        connect
            .auth
            .as_ref()
            .and_then(|auth| pick(auth).as_deref())
            .filter(|text| !text.is_empty())
    };
    let (token, password, device_token) = (
        field(|auth| &auth.token),
        field(|auth| &auth.password),
        field(|auth| &auth.device_token),
    );
    let device_id = connect.device.as_ref().map(|proof| proof.id.as_str());
    let (secret_name, code_prefix) = match credentials.mode {
        AuthMode::Password => ("password", "AUTH_PASSWORD"),
        _ => ("token", "AUTH_TOKEN"),
    };

    for secret in token.into_iter().chain(password) {
        if let Some(principal) = credentials.by_secret(secret) {
            let device_token = device_id.and_then(|id| credentials.device_token(secret, id, asked));
            return Ok(Grant {
                principal,
                method: secret_name,
                device_token,
            });
        }
    }
    if let Some(presented) =
        device_token.or(token.filter(|token| auth::looks_like_device_token(token)))
    {
        return match device_id.and_then(|id| credentials.by_device_token(presented, id)) {
            Some((_, issued)) if asked > issued => Err(refused(
                "unauthorized: the device token has narrower scopes",
                "AUTH_SCOPE_MISMATCH",
            )),
            Some((principal, _)) => Ok(Grant {
                principal,
                method: "device-token",
                device_token: Some(presented.to_owned()),
            }),
            None => Err(refused(
                "unauthorized: device token mismatch",
                "AUTH_DEVICE_TOKEN_MISMATCH",
            )),
        };
    }
    Err(match (token.or(password), device_id) {
        (Some(_), _) => refused(
            &format!("unauthorized: gateway {secret_name} mismatch"),
            &format!("{code_prefix}_MISMATCH"),
        ),
        (None, Some(_)) => refused(
            &format!("unauthorized: gateway {secret_name} missing"),
            &format!("{code_prefix}_MISSING"),
        ),
        (None, None) => ErrorShape::new(
            ErrorCode::NotPaired,
            format!("unauthorized: send the gateway's {secret_name}"),
        )
        .with_details(json!({"code": "DEVICE_IDENTITY_REQUIRED"})),
    })
}

fn refused(message: &str, code: &str) -> ErrorShape {
    ErrorShape::invalid(message).with_details(json!({"code": code}))
}

fn hello(edge: &Edge, connection_id: &str, auth: &Value) -> Box<RawValue> {
    let (api, default_agent) = (&edge.api, &edge.api.runner.agents.default_agent().id);
    let hello = json!({
        "type": "hello-ok",
        "protocol": VERSION,
        "server": {"version": env!("CARGO_PKG_VERSION"), "connId": connection_id},
        "features": {
            "methods": METHODS.iter().map(|method| method.name).collect::<Value>(),
            "events": EVENT_NAMES,
            "capabilities": [capability::SESSION_SCOPED_EVENTS, capability::TOOL_EVENTS, capability::DELTA_ONLY],
        },
        "snapshot": {
            "presence": [],
            "health": api.health(),
            "stateVersion": {"presence": 0, "health": 0},
            "uptimeMs": edge.started.elapsed().as_millis() as u64,
            "authMode": edge.credentials.mode,
            "sessionDefaults": {
                "defaultAgentId": default_agent,
                "mainKey": api.main_key,
                "mainSessionKey": format!("agent:{default_agent}:{}", api.main_key),
            },
        },
        "auth": auth,
        "policy": {
            "maxPayload": MAX_PAYLOAD,
            "maxBufferedBytes": MAX_BUFFERED_BYTES,
            "tickIntervalMs": TICK_INTERVAL.as_millis() as u64,
            "attachments": {"maxBytes": MAX_ATTACHMENT_BYTES, "maxImageBytes": MAX_IMAGE_BYTES},
        },
    });
    to_raw_value(&hello).expect("a value is JSON")
}
