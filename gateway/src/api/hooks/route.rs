//! A call to a hook, from its credential to its answer.

use std::time::Duration;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use claw_protocol::ErrorShape;
use futures_util::StreamExt;
use serde_json::{Value, json};

use super::bodies;
use crate::api::AppState;
use crate::api::listener::TcpClient;
use crate::api::web::{
    logged_in::{bearer, traceparent},
    refusal::Refusal,
};
use crate::domain::Error;
use crate::metrics::METRICS;
use crate::service::Service;

const BODY_LIMIT: Duration = Duration::from_secs(30);

/// This is no route, because `hooks.path` is a setting, and routes are built before those are read.
pub async fn intercept(State(state): State<AppState>, request: Request, next: Next) -> Response {
    let path = request.uri().path().trim_matches('/');
    let Some((prefix, name @ ("agent" | "wake"))) = path.rsplit_once('/') else {
        return next.run(request).await;
    };
    let Some(started) = state.get() else {
        return refusal(Error::Unavailable("the pod is starting".to_owned()).into());
    };
    let settings = started.service.settings.current();
    let config = &settings.config.hooks;
    if !config.is_enabled() || prefix != config.path() {
        return next.run(request).await;
    }
    if request.method() != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response();
    }
    let is_wake = name == "wake";
    let answer = call(&started.service, is_wake, request).await;
    let outcome = if answer.is_ok() {
        "accepted"
    } else {
        "refused"
    };
    METRICS.hook_calls.with_label_values(&[outcome]).inc();
    answer.map_or_else(refusal, |it| Json(it).into_response())
}

async fn call(service: &Service, is_wake: bool, request: Request) -> Result<Value, Refusal> {
    let (head, body) = request.into_parts();
    let client = head.extensions.get::<TcpClient>();
    let Some(client) = client.filter(|_| !service.membership.is_draining()) else {
        return Err(Error::Unavailable("the pod is shutting down".to_owned()).into());
    };
    let settings = service.settings.current();
    let source = settings.credentials.source(client.peer, &head.headers);
    source.check_origin(&settings.config)?;
    let text_of = |name: &str| {
        head.headers
            .get(name)?
            .to_str()
            .ok()
            .map(str::trim)
            .filter(|it| !it.is_empty())
    };
    let token = text_of("x-openclaw-token").or_else(|| bearer(&head.headers));
    let mut caller = service.log_in_for_hook(&source, token).await?;
    caller.traceparent = traceparent(&head.headers);
    let (_connection, in_memory) = (
        service.admit_connection(&caller)?,
        service.admit_hook(&caller)?,
    );

    let bytes = read(body, settings.config.hooks.max_body_bytes()).await?;
    let (mut hook, waits) = match is_wake {
        true => (bodies::wake(&bytes).map_err(refused)?, false),
        false => bodies::agent(&bytes).map_err(refused)?,
    };
    let in_header = text_of("idempotency-key").or_else(|| text_of("x-openclaw-idempotency-key"));
    hook.idempotency_key = in_header.map(str::to_owned).or(hook.idempotency_key);
    let (key, run_id) = service.run_hook(&caller, hook).await.map_err(refused)?;
    drop((bytes, in_memory));

    let mut answer = json!({"ok": true, "runId": run_id, "sessionKey": key.as_str()});
    if is_wake {
        (answer["mode"], answer["eventOutcome"]) = ("now".into(), "queued".into());
    }
    if waits {
        // It has no text, because `hooks.token` may not read what the agent knows.
        let outcome = service.await_run(&caller, &key, &run_id).await?.outcome;
        answer["status"] = outcome.state().into();
    }
    Ok(answer)
}

async fn read(body: axum::body::Body, max_bytes: usize) -> Result<Vec<u8>, Refusal> {
    let broke_off = || {
        Refusal(
            StatusCode::REQUEST_TIMEOUT,
            ErrorShape::invalid("the body did not arrive whole"),
        )
    };
    let reading = async {
        let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|_| broke_off())?;
            if bytes.len() + piece.len() > max_bytes {
                let problem = format!("the body may have {max_bytes} bytes (hooks.maxBodyBytes)");
                return Err(Refusal(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    ErrorShape::invalid(problem),
                ));
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes)
    };
    tokio::time::timeout(BODY_LIMIT, reading)
        .await
        .map_err(|_| broke_off())?
}

fn refused(error: Error) -> Refusal {
    let is_repeat = error == Error::KeyReused;
    match Refusal::from(error) {
        Refusal(_, shape) if is_repeat => Refusal(StatusCode::CONFLICT, shape),
        Refusal(StatusCode::UNPROCESSABLE_ENTITY, shape) if shape.retry_after_ms.is_some() => {
            Refusal(StatusCode::TOO_MANY_REQUESTS, shape)
        }
        Refusal(StatusCode::UNPROCESSABLE_ENTITY, shape) => Refusal(StatusCode::BAD_REQUEST, shape),
        other => other,
    }
}

/// With the status and headers of every other refusal, and OpenClaw's body for hooks.
fn refusal(refusal: Refusal) -> Response {
    let body = Json(json!({"ok": false, "error": refusal.1.message}));
    (refusal.into_response().into_parts().0, body).into_response()
}
