//! What all of a pod's sockets share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::service::Service;

pub const TICK_INTERVAL: Duration = Duration::from_secs(30);

pub struct SocketServer {
    pub(super) service: Arc<Service>,
    /// Each authenticated connection holds one.
    pub(super) connection_permits: Arc<Semaphore>,
    pub(super) started: Instant,
    pub(super) closing: CancellationToken,
    pub(super) connections: TaskTracker,
}

impl SocketServer {
    pub fn new(service: Arc<Service>) -> Self {
        let config = &service.settings.current().config;
        Self {
            service,
            connection_permits: Arc::new(Semaphore::new(config.gateway.limits.max_connections())),
            started: Instant::now(),
            closing: CancellationToken::new(),
            connections: TaskTracker::new(),
        }
    }

    /// Sends `shutdown` on every socket, and waits until all have closed.
    pub async fn close(&self) {
        self.closing.cancel();
        self.connections.close();
        self.connections.wait().await;
    }
}
