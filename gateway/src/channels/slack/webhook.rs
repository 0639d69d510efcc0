//! Events and clicks as signed HTTP requests.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use axum::Json;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::Slack;
use super::envelope::{MAX_PAYLOAD_BYTES, accept};
use super::metrics::{METRICS, count};
use crate::clock;

const MAX_AGE_SECONDS: u64 = 5 * 60;
const BODY_LIMIT: Duration = Duration::from_secs(3);

pub async fn answer_request(slack: &Arc<Slack>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let (Some((timestamp, signature)), Some(secret)) =
        (signature(&head.headers), &slack.config.signing_secret)
    else {
        return unsigned();
    };
    let body = match tokio::time::timeout(BODY_LIMIT, to_bytes(body, MAX_PAYLOAD_BYTES)).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => return StatusCode::PAYLOAD_TOO_LARGE.into_response(),
        Err(_) => return StatusCode::REQUEST_TIMEOUT.into_response(),
    };
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes());
    let signed = [format!("v0:{timestamp}:").as_bytes(), &body[..]].concat();
    if hmac::verify(&key, &signed, &signature).is_err() {
        return unsigned();
    }
    // A click comes as a form, and an event as JSON.
    let payload: Result<Value, _> = match url::form_urlencoded::parse(&body).next() {
        Some((name, json)) if name == "payload" => serde_json::from_str(&json),
        _ => serde_json::from_slice(&body),
    };
    let Ok(payload) = payload else {
        return (StatusCode::BAD_REQUEST, "the body is no JSON\n").into_response();
    };
    if payload["type"] == "url_verification" {
        return Json(json!({"challenge": payload["challenge"]})).into_response();
    }
    match accept(slack, payload).await {
        true => StatusCode::OK.into_response(),
        false => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

/// The request's time and signature, if it is recent.
fn signature(headers: &HeaderMap) -> Option<(&str, Vec<u8>)> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let timestamp = header("x-slack-request-timestamp")?;
    let signature = hex::decode(header("x-slack-signature")?.strip_prefix("v0=")?).ok()?;
    let age = (clock::now_ms() / 1000).abs_diff(timestamp.parse().ok()?);
    (age <= MAX_AGE_SECONDS).then_some((timestamp, signature))
}

fn unsigned() -> Response {
    count(&METRICS.events, "unsigned");
    (
        StatusCode::UNAUTHORIZED,
        "the signature is wrong, or over 5 minutes old\n",
    )
        .into_response()
}
