//! `GET /attachments/ID`.

use axum::extract::{Extension, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use claw_protocol::{ErrorCode, ErrorShape, Scope};

use super::EdgeSlot;
use super::accept::Visitor;
use super::auth::Offer;

pub async fn attachment(
    State(slot): State<EdgeSlot>,
    Extension(visitor): Extension<Visitor>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Response {
    let Some(edge) = slot.get() else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    let arrival = edge.credentials.arrival(visitor.peer, &headers);
    let offer = Offer {
        token: bearer(&headers),
        ..Offer::default()
    };
    let principal = match edge.authenticate(&arrival, &offer).await {
        Ok(grant) => grant.principal,
        Err(error) => return refusal(&error),
    };
    if principal.ceiling < Some(Scope::Read) {
        return (StatusCode::FORBIDDEN, "missing scope: operator.read\n").into_response();
    }
    if uuid::Uuid::try_parse(&id).is_err() {
        return StatusCode::NOT_FOUND.into_response();
    }
    let store = &edge.api.runner.store;
    match store.attachment(&principal.tenant, &id).await {
        Ok(Some((mime_type, content))) => {
            // A user's file must never run as a page of this origin.
            let headers = [
                (header::CONTENT_TYPE, mime_type.as_str()),
                (header::CONTENT_DISPOSITION, "attachment"),
                (
                    header::CONTENT_SECURITY_POLICY,
                    "sandbox; default-src 'none'",
                ),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::CACHE_CONTROL, "no-store"),
            ];
            (headers, content).into_response()
        }
        Ok(None) => StatusCode::NOT_FOUND.into_response(),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn refusal(error: &ErrorShape) -> Response {
    let body = format!("{error}\n");
    let Some(wait) = error.retry_after_ms else {
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return (StatusCode::UNAUTHORIZED, challenge, body).into_response();
    };
    let status = match error.code {
        ErrorCode::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::TOO_MANY_REQUESTS,
    };
    let retry = [(header::RETRY_AFTER, wait.div_ceil(1000).to_string())];
    (status, retry, body).into_response()
}
