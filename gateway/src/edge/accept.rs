//! Taking TCP connections, of which only so many may be strangers at once.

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

use super::handshake::HANDSHAKE_LIMIT;

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// Past the limit a connection gets one prompt request, so that probes are still answered.
const CROWDED_HEAD_LIMIT: Duration = Duration::from_secs(2);

/// The connection that a request came on.
#[derive(Clone)]
pub struct Visitor {
    pub peer: IpAddr,
    /// Its place among the unauthenticated sockets, if one was free.
    pub place: Option<Arc<OwnedSemaphorePermit>>,
}

pub async fn serve(listener: TcpListener, routes: Router, max_unauthenticated: usize) {
    let places = Arc::new(Semaphore::new(max_unauthenticated));
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Most likely out of descriptors, which trying again at once would not mend.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let visitor = Visitor {
            peer: peer.ip(),
            place: places.clone().try_acquire_owned().ok().map(Arc::new),
        };
        let has_place = visitor.place.is_some();
        let routes = TowerToHyperService::new(routes.clone());
        let service = service_fn(move |mut request: Request<_>| {
            request.extensions_mut().insert(visitor.clone());
            routes.call(request)
        });
        let exchange = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(if has_place {
                HANDSHAKE_LIMIT
            } else {
                CROWDED_HEAD_LIMIT
            })
            .keep_alive(has_place)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        tokio::spawn(exchange);
    }
}
