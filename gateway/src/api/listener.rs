//! Accepts TCP connections, and limits how many of them are unauthenticated at once.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::client_stream::ClientStream;

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const MAX_HEAD_BYTES: usize = 64 * 1024;
const HEAD_LIMIT: Duration = Duration::from_secs(15);
/// A connection over the limit gets one quick request, so that probes are still answered.
const SHORT_HEAD_LIMIT: Duration = Duration::from_secs(2);

/// The connection that a request came on.
#[derive(Clone)]
pub struct TcpClient {
    pub peer: IpAddr,
    /// This is `None` if the pod has too many unauthenticated connections.
    pub permit: Option<Arc<OwnedSemaphorePermit>>,
}

pub async fn serve(listener: TcpListener, routes: Router, max_unauthenticated: usize) {
    let permits = Arc::new(Semaphore::new(max_unauthenticated));
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // The usual cause is a lack of descriptors, so trying again at once would fail too.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let client = TcpClient {
            peer: peer.ip(),
            permit: permits.clone().try_acquire_owned().ok().map(Arc::new),
        };
        let has_permit = client.permit.is_some();
        let head_limit = if has_permit {
            HEAD_LIMIT
        } else {
            SHORT_HEAD_LIMIT
        };
        let routes = TowerToHyperService::new(routes.clone());
        let service = service_fn(move |mut request: Request<_>| {
            request.extensions_mut().insert(client.clone());
            routes.call(request)
        });
        let exchange = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(head_limit)
            .keep_alive(has_permit)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(ClientStream::new(stream)), service)
            .with_upgrades();
        tokio::spawn(exchange);
    }
}
