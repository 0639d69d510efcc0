//! `hello-ok`: what a client is told once it is admitted.

use claw_protocol::{MAX_BUFFERED_BYTES, MAX_PAYLOAD, VERSION, capability};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::connect::APPROVALS_SCOPE;
use super::events::EVENT_NAMES;
use super::methods::{METHODS, bare_health};
use super::server::{SocketServer, TICK_INTERVAL};
use crate::auth::Grant;
use crate::transcript::MAX_ATTACHMENT_BYTES;

pub fn hello(server: &SocketServer, grant: &Grant) -> Box<RawValue> {
    let settings = server.service.settings.current();
    let default_agent = &settings.agents.default_for(&grant.caller.groups).id;
    let main_key = settings.config.main_key();
    let approvals = grant.caller.approvals_scope.map(|_| APPROVALS_SCOPE);
    let scopes = Vec::from_iter(grant.scopes.iter().map(|it| it.name()).chain(approvals));
    let mut hello = json!({
        "type": "hello-ok",
        "protocol": VERSION,
        "server": {"version": env!("CARGO_PKG_VERSION"), "connId": grant.connection_id},
        "features": {
            "methods": METHODS.iter().map(|method| method.name).collect::<Value>(),
            "events": EVENT_NAMES,
            "capabilities": [capability::SESSION_SCOPED_EVENTS, capability::TOOL_EVENTS, capability::DELTA_ONLY],
        },
        "snapshot": {
            "presence": [],
            "health": bare_health(&settings, &grant.caller),
            "stateVersion": {"presence": 0, "health": 0},
            "uptimeMs": server.started.elapsed().as_millis() as u64,
            "authMode": settings.credentials.main_method().to_string(),
            "sessionDefaults": {
                "defaultAgentId": default_agent,
                "mainKey": main_key,
                "mainSessionKey": format!("agent:{default_agent}:{main_key}"),
            },
        },
        "auth": {"method": grant.method.to_string(), "role": "operator", "scopes": scopes},
        "policy": {
            "maxPayload": MAX_PAYLOAD,
            "maxBufferedBytes": MAX_BUFFERED_BYTES,
            "tickIntervalMs": TICK_INTERVAL.as_millis() as u64,
            "attachments": {"maxBytes": MAX_ATTACHMENT_BYTES, "maxImageBytes": MAX_ATTACHMENT_BYTES},
        },
    });
    if let Some(token) = &grant.device_token {
        hello["auth"]["deviceToken"] = token.as_str().into();
    }
    to_raw_value(&hello).expect("a value is JSON")
}
