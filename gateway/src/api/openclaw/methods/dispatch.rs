//! Finds a request's method, calls it, and counts the outcome.

use std::time::Instant;

use claw_protocol::{ErrorCode, ErrorShape};
use serde::Deserialize;

use super::declaration::{Answer, Call, Id, Key, Method, Peer, parse};
use crate::domain::{Caller, SessionKey};
use crate::metrics::METRICS;
use crate::service::Service;
use crate::transcript::headline;

/// `params` is JSON text.
pub async fn answer(
    service: &Service,
    peer: &dyn Peer,
    caller: &Caller,
    name: &str,
    params: &str,
) -> Answer {
    let began = Instant::now();
    let (label, answer) = if let Some(method) = Method::named(name) {
        let call = Call {
            service,
            settings: &service.settings.current(),
            peer,
            caller,
            method,
        };
        (method.name, (method.answer)(call, params).await)
    } else {
        let problem = match name {
            "connect" => "connect is only valid as the first request".to_owned(),
            _ => format!("unknown method: {}", headline(name, 100)),
        };
        ("unknown", Err(ErrorShape::invalid(problem).into()))
    };
    let outcome = match answer.as_ref().map_err(|failure| failure.error.code) {
        Ok(_) => "ok",
        Err(ErrorCode::Forbidden) => "forbidden",
        Err(ErrorCode::Unavailable) => "unavailable",
        Err(_) => "invalid_request",
    };
    let requests = METRICS.rpc_requests.with_label_values(&[label, outcome]);
    requests.inc();
    let duration = METRICS.rpc_duration.with_label_values(&[label]);
    duration.observe(began.elapsed().as_secs_f64());
    answer
}

/// The session that a request is about, for ordering it before it is answered.
pub fn session_named_in(service: &Service, caller: &Caller, params: &str) -> Option<SessionKey> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Named {
        #[serde(alias = "sessionKey")]
        key: Key,
        agent_id: Option<Id>,
    }
    let Named { key, agent_id } = parse(params, |_| true).ok()?;
    let settings = service.settings.current();
    settings
        .session_key_for(caller, &key, agent_id.as_deref())
        .ok()
}
