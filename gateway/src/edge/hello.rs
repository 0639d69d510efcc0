//! `hello-ok`: what a client is told once it is in.

use claw_protocol::{MAX_BUFFERED_BYTES, MAX_PAYLOAD, Scope, VERSION, capability};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Edge;
use super::auth::Grant;
use super::connection::TICK_INTERVAL;
use super::events::EVENT_NAMES;
use crate::rpc::{METHODS, without_nulls};
use crate::transcript::{MAX_ATTACHMENT_BYTES, MAX_IMAGE_BYTES};

pub fn hello(edge: &Edge, connection_id: &str, grant: &Grant, scopes: &[Scope]) -> Box<RawValue> {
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
            "authMode": edge.credentials.mode_name(),
            "sessionDefaults": {
                "defaultAgentId": default_agent,
                "mainKey": api.main_key,
                "mainSessionKey": format!("agent:{default_agent}:{}", api.main_key),
            },
        },
        "auth": without_nulls(
            json!({"method": grant.method, "role": "operator", "scopes": scopes, "deviceToken": grant.device_token}),
        ),
        "policy": {
            "maxPayload": MAX_PAYLOAD,
            "maxBufferedBytes": MAX_BUFFERED_BYTES,
            "tickIntervalMs": TICK_INTERVAL.as_millis() as u64,
            "attachments": {"maxBytes": MAX_ATTACHMENT_BYTES, "maxImageBytes": MAX_IMAGE_BYTES},
        },
    });
    to_raw_value(&hello).expect("a value is JSON")
}
