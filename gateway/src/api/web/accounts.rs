//! The two addresses that an MCP server's OAuth provider needs. Neither takes a credential or stores anything.

use axum::Json;
use axum::extract::{RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};

use crate::api::AppState;
use crate::tools::accounts;

/// Hands the provider's answer to the page, which knows who its user is whatever their credential.
/// A fragment is not sent to any server.
pub async fn callback(RawQuery(query): RawQuery) -> impl IntoResponse {
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    let encoded =
        url::form_urlencoded::byte_serialize(query.as_deref().unwrap_or_default().as_bytes());
    (
        headers,
        Redirect::to(&format!("/#account={}", String::from_iter(encoded))),
    )
}

pub async fn client_document(State(state): State<AppState>) -> Response {
    let Some(started) = state.get() else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    let config = &started.service.settings.current().config;
    match config
        .mcp
        .server_with_accounts()
        .and(config.gateway.public_origin())
    {
        Some(origin) => Json(accounts::client_document(&origin)).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
