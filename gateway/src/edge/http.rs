//! The HTTP routes: the WebSocket upgrade, probes, attachments and metrics.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::handshake::HANDSHAKE_LIMIT;
use super::origin::Origin;
use super::socket::Socket;
use super::{Edge, connection};
use crate::metrics;

/// Empty while the pod waits for its database or NATS, when only the probes are answered.
pub type EdgeSlot = Arc<OnceLock<Arc<Edge>>>;

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const MAX_HEAD_BYTES: usize = 64 * 1024;

pub async fn serve_clients(listener: TcpListener, edge: EdgeSlot) {
    let routes = Router::new()
        .route("/", get(root))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/attachments/{id}", get(attachment));
    serve(listener, routes.with_state(edge)).await;
}

pub async fn serve_metrics(listener: TcpListener) {
    let render = async || {
        (
            [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
            metrics::render(),
        )
    };
    serve(listener, Router::new().route("/metrics", get(render))).await;
}

async fn serve(listener: TcpListener, routes: Router) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Most likely out of descriptors, which trying again at once would not mend.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let exchange = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HANDSHAKE_LIMIT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(
                TokioIo::new(stream),
                TowerToHyperService::new(routes.clone()),
            )
            .with_upgrades();
        tokio::spawn(exchange);
    }
}

/// The edge, if it takes new clients.
fn open(slot: &EdgeSlot) -> Result<&Arc<Edge>, (StatusCode, &'static str)> {
    match slot.get() {
        None => Err((StatusCode::SERVICE_UNAVAILABLE, "starting\n")),
        Some(edge) if edge.api.runner.membership.is_draining() => {
            Err((StatusCode::SERVICE_UNAVAILABLE, "draining\n"))
        }
        Some(edge) => Ok(edge),
    }
}

/// NATS is not asked: without it a pod is slower, but loses nothing.
async fn readiness(State(slot): State<EdgeSlot>) -> impl IntoResponse {
    match open(&slot) {
        Ok(edge) if edge.api.runner.membership.reaches_database() => (StatusCode::OK, "ready\n"),
        Ok(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the database is unreachable\n",
        ),
        Err(refusal) => refusal,
    }
}

async fn root(State(slot): State<EdgeSlot>, request: Request) -> Response {
    if !request.headers().contains_key(header::UPGRADE) {
        return "This is Claw Gateway. Connect a WebSocket client here, such as `claw-gateway chat`.\n".into_response();
    }
    let edge = match open(&slot) {
        Ok(edge) => edge.clone(),
        Err(refusal) => return refusal.into_response(),
    };
    let Ok(response) = create_response_with_body(&request, Body::empty) else {
        return (StatusCode::BAD_REQUEST, "not a valid WebSocket upgrade\n").into_response();
    };
    let origin = Origin::of(request.headers());
    let upgrading = hyper::upgrade::on(request);
    tokio::spawn(async move {
        // Taking the stream back frees hyper's buffers, which would outweigh an idle connection's own.
        let Ok(Ok(parts)) = upgrading
            .await
            .map(|upgraded| upgraded.downcast::<TokioIo<TcpStream>>())
        else {
            return;
        };
        let early_bytes = parts.read_buf.to_vec();
        drop(parts.read_buf);
        connection::serve(
            edge,
            Socket::new(parts.io.into_inner(), early_bytes),
            origin,
        )
        .await;
    });
    response
}

async fn attachment(
    State(slot): State<EdgeSlot>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Response {
    let Some(edge) = slot.get() else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    let bearer = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let secret = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, secret)| secret.trim());
    let Some(principal) = secret.and_then(|secret| edge.credentials.by_secret(secret)) else {
        return (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Bearer")],
        )
            .into_response();
    };
    if uuid::Uuid::try_parse(&id).is_err() {
        return StatusCode::NOT_FOUND.into_response();
    }
    match edge
        .api
        .runner
        .store
        .attachment(&principal.tenant, &id)
        .await
    {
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
