//! From the challenge to a client that is let in or turned away.

use std::sync::Arc;
use std::time::Duration;

use claw_protocol::{ErrorCode, ErrorShape, Scope, VERSION, capability};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::Edge;
use super::auth::{Arrival, Offer};
use super::device::DeviceProof;
use super::frames::{self, BadFrame, EventFrame, Request};
use super::hello::hello;
use super::socket::{self, Close, MAX_HANDSHAKE_BYTES, Socket};
use crate::run::Caller;
use crate::transcript::new_id;
use crate::{clock, rpc};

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

    fn known_scopes(&self) -> impl Iterator<Item = Scope> {
        self.scopes.iter().filter_map(|name| Scope::from_name(name))
    }

    /// Each scope includes the narrower ones, so one above the ceiling is granted as the ceiling.
    fn scopes_within(&self, ceiling: Option<Scope>) -> Vec<Scope> {
        let mut granted = Vec::new();
        for scope in self.known_scopes().filter_map(|it| ceiling.min(Some(it))) {
            if !granted.contains(&scope) {
                granted.push(scope);
            }
        }
        granted
    }

    fn offer(&self) -> Offer<'_> {
        let field = |pick: fn(&Auth) -> &Option<String>| {
            let text = pick(self.auth.as_ref()?).as_deref();
            text.filter(|text| !text.is_empty())
        };
        Offer {
            token: field(|auth| &auth.token),
            password: field(|auth| &auth.password),
            device_token: field(|auth| &auth.device_token),
            device_id: self.device.as_ref().map(|proof| proof.id.as_str()),
            asked: self.known_scopes().max(),
        }
    }
}

/// A client that has a socket and no identity yet.
pub struct Stranger {
    pub arrival: Arrival,
    /// Its place among the unauthenticated sockets.
    pub _place: Arc<OwnedSemaphorePermit>,
}

/// A client that has been let in, and has yet to be told so.
pub struct Admitted {
    pub caller: Caller,
    pub may_cross_tenants: bool,
    pub expires_at_ms: Option<i64>,
    pub seat: OwnedSemaphorePermit,
    pub can_page: bool,
    pub is_session_scoped: bool,
    pub wants_tool_events: bool,
    pub is_delta_only: bool,
    pub needs_opening_delta: bool,
    pub hello: String,
}

pub async fn greet(
    edge: &Edge,
    socket: &mut Socket,
    stranger: Box<Stranger>,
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
        Ok(request) => match admit(edge, &request, &nonce, &stranger.arrival).await {
            Ok(admitted) => return Ok(admitted),
            Err(error) => {
                let close = close_after(&error);
                (frames::response(&request.id, &Err(error.into())), close)
            }
        },
    };
    socket.send(response).await?;
    Err(close)
}

fn close_after(error: &ErrorShape) -> Close {
    match &error.details {
        Some(details) if details["code"] == "PROTOCOL_MISMATCH" => Close::PROTOCOL_MISMATCH,
        _ if error.code == ErrorCode::Unavailable => Close::TRY_LATER,
        _ => Close::REFUSED,
    }
}

async fn admit(
    edge: &Edge,
    request: &Request,
    nonce: &str,
    arrival: &Arrival,
) -> Result<Admitted, ErrorShape> {
    let connect = read_connect(request, nonce)?;
    if let Some(origin) = &arrival.origin {
        origin.check(&edge.allowed_origins)?;
    }
    let grant = edge.authenticate(arrival, &connect.offer()).await;
    let grant = grant.inspect_err(|error| tracing::debug!("refused a connection: {error}"))?;
    let seat = edge.seats.clone().try_acquire_owned().map_err(|_| {
        ErrorShape::retry_later("this pod has too many connections (gateway.limits.maxConnections)")
    })?;

    let (connection_id, scopes) = (new_id(), connect.scopes_within(grant.principal.ceiling));
    let hello = hello(edge, &connection_id, &grant, &scopes);
    let principal = grant.principal;
    let owner = principal.owner.unwrap_or_else(|| match &connect.device {
        Some(proof) => format!("device:{}", proof.id),
        None => format!("connection:{connection_id}"),
    });
    let has_cap = |name: &str| connect.caps.iter().any(|cap| cap == name);
    Ok(Admitted {
        caller: Caller {
            tenant: principal.tenant,
            home: None,
            name: principal.name,
            owner,
            owns: principal.owns,
            scope: scopes.into_iter().max(),
        },
        may_cross_tenants: principal.may_cross_tenants,
        expires_at_ms: principal.expires_at_ms,
        seat,
        can_page: !connect.client.id.starts_with("openclaw-"),
        is_session_scoped: has_cap(capability::SESSION_SCOPED_EVENTS),
        wants_tool_events: has_cap(capability::TOOL_EVENTS),
        is_delta_only: has_cap(capability::DELTA_ONLY),
        needs_opening_delta: connect.client.id == "openclaw-tui",
        hello: frames::response(&request.id, &Ok(hello)),
    })
}

/// A `connect` that we can serve, and whose device proof, if it has one, is valid.
fn read_connect(request: &Request, nonce: &str) -> Result<Connect, ErrorShape> {
    if request.method != "connect" {
        return Err(ErrorShape::invalid(
            "invalid handshake: first request must be connect",
        ));
    }
    let connect: Connect = rpc::parse(&request.params, |_| true).map_err(|problem| {
        // The problem would quote the value.
        let problem = if problem.starts_with("auth") {
            "auth: must be an object with text in token, password or deviceToken"
        } else {
            &problem
        };
        ErrorShape::invalid(format!("invalid connect params: {problem}"))
    })?;
    if !(connect.min_protocol..=connect.max_protocol).contains(&VERSION) {
        let details = json!({"code": "PROTOCOL_MISMATCH", "expectedProtocol": VERSION});
        return Err(ErrorShape::invalid("protocol mismatch").with_details(details));
    }
    if connect.role() != "operator" {
        return Err(ErrorShape::invalid("only the role operator is supported"));
    }
    if let Some(proof) = &connect.device {
        proof.verify(&connect, nonce).map_err(|(message, code)| {
            ErrorShape::invalid(message).with_details(json!({"code": code}))
        })?;
    }
    Ok(connect)
}
