//! Where clients meet the gateway: HTTP, sockets, the handshake, and who gets which event.

mod accept;
mod audience;
mod auth;
mod channel;
mod connection;
mod device;
mod events;
mod feed;
mod files;
mod frames;
#[cfg(test)]
mod fuzz;
mod handshake;
mod hello;
mod http;
mod lean;
mod origin;
mod outbox;
mod page;
mod socket;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use audience::Audience;
pub use auth::Credentials;
use auth::{Arrival, Grant, Offer};
use claw_config::Config;
use claw_protocol::ErrorShape;
use feed::Feed;
pub use http::{EdgeSlot, serve_clients, serve_metrics};
pub use page::page_link;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::cluster::{Event, Order};
use crate::rpc::Api;

const FEED_PATIENCE: Duration = Duration::from_secs(1);
const CLOSE_PATIENCE: Duration = Duration::from_millis(4500);

pub struct Edge {
    api: Arc<Api>,
    audience: Arc<Audience>,
    credentials: Credentials,
    allowed_origins: Vec<String>,
    /// One permit for each authenticated connection that may yet open.
    seats: Arc<Semaphore>,
    max_in_flight: u32,
    started: Instant,
    /// Answered once the feed has passed on all that it was given.
    feed_barrier: mpsc::Sender<oneshot::Sender<()>>,
    closing: CancellationToken,
    connections: TaskTracker,
}

impl Edge {
    /// Also returns the work of passing `events` on to clients, for the caller to spawn.
    pub fn new(
        api: Api,
        credentials: Credentials,
        config: &Config,
        events: mpsc::Receiver<Event>,
    ) -> (Arc<Self>, impl Future<Output = ()> + use<>) {
        let api = Arc::new(api);
        let audience = Arc::new(Audience::new(
            api.runner.bus.clone(),
            api.runner.membership.clone(),
        ));
        let (feed_barrier, barriers) = mpsc::channel(1);
        let feed = Feed::new(api.clone(), audience.clone()).run(events, barriers);
        let edge = Self {
            api,
            audience,
            credentials,
            allowed_origins: config.gateway.control_ui.allowed_origins.clone(),
            seats: Arc::new(Semaphore::new(config.gateway.limits.max_connections())),
            max_in_flight: config.gateway.limits.max_requests_in_flight(),
            started: Instant::now(),
            feed_barrier,
            closing: CancellationToken::new(),
            connections: TaskTracker::new(),
        };
        (Arc::new(edge), feed)
    }

    async fn authenticate(
        &self,
        arrival: &Arrival,
        offer: &Offer<'_>,
    ) -> Result<Grant, ErrorShape> {
        let runner = &self.api.runner;
        let tell_others = |address| {
            let seen_by = runner.membership.id().to_owned();
            runner.bus.tell_all(Order::FailedLogIn { address, seen_by });
        };
        self.credentials
            .authenticate(arrival, offer, tell_others)
            .await
    }

    /// For a failure that another pod has seen.
    pub fn note_failed_log_in(&self, address: IpAddr) {
        self.credentials.note_failure(address);
    }

    /// Sends `shutdown` after the last endings, and closes every socket.
    pub async fn close(&self) {
        let (reached, barrier) = oneshot::channel();
        let _ = self.feed_barrier.try_send(reached);
        let _ = tokio::time::timeout(FEED_PATIENCE, barrier).await;
        self.closing.cancel();
        self.connections.close();
        let _ = tokio::time::timeout(CLOSE_PATIENCE, self.connections.wait()).await;
    }
}
