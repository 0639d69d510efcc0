//! Turns an HTTP request into a WebSocket.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::socket::Socket;
use super::{SocketServer, connection};
use crate::api::client_stream::ClientStream;
use crate::api::listener::TcpClient;

pub fn upgrade(server: Arc<SocketServer>, client: TcpClient, request: Request) -> Response {
    let Ok(response) = create_response_with_body(&request, Body::empty) else {
        return (StatusCode::BAD_REQUEST, "not a valid WebSocket upgrade\n").into_response();
    };
    let Some(permit) = client.permit else {
        let message = "too many sockets have yet to authenticate (gateway.limits.maxUnauthenticatedSockets)\n";
        let headers = [(header::RETRY_AFTER, "1")];
        return (StatusCode::SERVICE_UNAVAILABLE, headers, message).into_response();
    };
    let credentials = &server.service.settings.current().credentials;
    let source = Box::new(credentials.source(client.peer, request.headers()));
    let upgrading = hyper::upgrade::on(request);
    tokio::spawn(async move {
        // Taking the stream back frees hyper's buffers, which would outweigh an idle connection's own.
        let upgraded = upgrading.await.ok()?;
        let parts = upgraded.downcast::<TokioIo<ClientStream>>().ok()?;
        let socket = Socket::new(parts.io.into_inner(), parts.read_buf.to_vec());
        drop(parts.read_buf);
        connection::serve(server, socket, source, permit).await;
        Some(())
    });
    response
}
