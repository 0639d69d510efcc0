//! The HTTP routes of every way in, the probes and the metrics.

use axum::extract::{Extension, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{Response, Result};
use axum::routing::{get, post};
use axum::{Json, Router};
use claw_config::SETTINGS_ID_VARIABLE;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::listener::{self, TcpClient};
use super::web::{accounts, files, my_data, page, sign_in, workspace};
use super::{AppState, Started, openai, openclaw};
use crate::metrics;
use crate::tools::accounts::{CALLBACK_PATH, CLIENT_DOCUMENT_PATH};

const MAX_SCRAPERS: usize = 256;

pub async fn serve_clients(listener: TcpListener, state: AppState, max_unauthenticated: usize) {
    let routes = Router::new()
        .route("/", get(root))
        .route("/assets/{*path}", get(page::asset))
        .merge(sign_in::routes())
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route(
            "/workspace/{agent}/{*path}",
            get(workspace::download).put(workspace::upload),
        )
        .route(CALLBACK_PATH, get(accounts::callback))
        .route(CLIENT_DOCUMENT_PATH, get(accounts::client_document))
        .nest("/v1", openai::routes())
        .route("/my-data.zip", get(my_data::download))
        .route("/attachments", post(files::upload))
        .route(
            "/attachments/{id}",
            get(files::download).delete(files::discard),
        );
    let routes = routes.layer(axum::middleware::from_fn_with_state(
        state.clone(),
        super::hooks::intercept,
    ));
    let routes = routes.layer(axum::middleware::from_fn_with_state(
        state.clone(),
        super::slack::intercept,
    ));
    listener::serve(listener, routes.with_state(state), max_unauthenticated).await;
}

pub async fn serve_metrics(listener: TcpListener, state: AppState) {
    let headers = [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)];
    let render = async move || (headers, metrics::render());
    let routes = Router::new()
        .route("/metrics", get(render))
        .route("/status", get(status));
    listener::serve(listener, routes.with_state(state), MAX_SCRAPERS).await;
}

/// What the operator asks each pod.
async fn status(State(state): State<AppState>) -> Result<Json<Value>> {
    let sender = &state
        .get()
        .ok_or(unavailable("starting\n"))?
        .settings_sender;
    let settings = sender.watch().current();
    Ok(Json(json!({
        "settingsId": settings.config.env.vars.get(SETTINGS_ID_VARIABLE),
        "settingsRefusal": sender.refusal(),
        "unreachableModels": settings.agents.models.reachability.faults().await,
    })))
}

/// Fails unless the pod takes new clients.
fn accepting(state: &AppState) -> Result<&Started, (StatusCode, &'static str)> {
    match state.get() {
        None => Err(unavailable("starting\n")),
        Some(it) if it.service.membership.is_draining() => Err(unavailable("draining\n")),
        Some(it) => Ok(it),
    }
}

fn unavailable(why: &'static str) -> (StatusCode, &'static str) {
    (StatusCode::SERVICE_UNAVAILABLE, why)
}

/// NATS is not checked: without it a pod is slower, but loses nothing.
async fn readiness(State(state): State<AppState>) -> Result<&'static str> {
    match accepting(&state)?.service.membership.reaches_database() {
        true => Ok("ready\n"),
        false => Err(unavailable("the database is unreachable\n").into()),
    }
}

async fn root(
    State(state): State<AppState>,
    Extension(client): Extension<TcpClient>,
    request: Request,
) -> Result<Response> {
    if !request.headers().contains_key(header::UPGRADE) {
        return Ok(page::index(request.headers()));
    }
    let server = accepting(&state)?.sockets.clone();
    Ok(openclaw::upgrade(server, client, request))
}
