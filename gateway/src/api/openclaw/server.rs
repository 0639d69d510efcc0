//! What all of a pod's sockets share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::api::budgets::Budgets;
use crate::service::Service;

pub const TICK_INTERVAL: Duration = Duration::from_secs(30);

pub struct SocketServer {
    pub(super) service: Arc<Service>,
    pub(in crate::api) budgets: Arc<Budgets>,
    pub(super) started: Instant,
    pub(super) closing: CancellationToken,
    pub(super) connections: TaskTracker,
}

impl SocketServer {
    pub fn new(service: Arc<Service>) -> Self {
        Self {
            budgets: Arc::new(Budgets::new(service.settings.current().memory)),
            service,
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
