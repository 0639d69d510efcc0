//! The HTTP routes: the WebSocket upgrade, probes, attachments and metrics.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::accept::{self, Visitor};
use super::handshake::Stranger;
use super::socket::Socket;
use super::{Edge, connection, files};
use crate::metrics;

/// Empty while the pod waits for its database or NATS, when only the probes are answered.
pub type EdgeSlot = Arc<OnceLock<Arc<Edge>>>;

const MAX_SCRAPERS: usize = 256;

pub async fn serve_clients(listener: TcpListener, edge: EdgeSlot, max_unauthenticated: usize) {
    let routes = Router::new()
        .route("/", get(root))
        .route("/assets/{*path}", get(super::page::asset))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/attachments", post(files::upload))
        .route(
            "/attachments/{id}",
            get(files::download).delete(files::discard),
        );
    accept::serve(listener, routes.with_state(edge), max_unauthenticated).await;
}

pub async fn serve_metrics(listener: TcpListener) {
    let render = async || {
        (
            [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
            metrics::render(),
        )
    };
    let routes = Router::new().route("/metrics", get(render));
    accept::serve(listener, routes, MAX_SCRAPERS).await;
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

async fn root(
    State(slot): State<EdgeSlot>,
    Extension(visitor): Extension<Visitor>,
    request: Request,
) -> Response {
    if !request.headers().contains_key(header::UPGRADE) {
        return super::page::index(request.headers());
    }
    let edge = match open(&slot) {
        Ok(edge) => edge.clone(),
        Err(refusal) => return refusal.into_response(),
    };
    let Ok(response) = create_response_with_body(&request, Body::empty) else {
        return (StatusCode::BAD_REQUEST, "not a valid WebSocket upgrade\n").into_response();
    };
    let Some(place) = visitor.place else {
        let message = "too many sockets have yet to authenticate (gateway.limits.maxUnauthenticatedSockets)\n";
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            [(header::RETRY_AFTER, "1")],
            message,
        )
            .into_response();
    };
    let stranger = Box::new(Stranger {
        arrival: edge.credentials.arrival(visitor.peer, request.headers()),
        _place: place,
    });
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
            stranger,
        )
        .await;
    });
    response
}
