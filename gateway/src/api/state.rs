//! What the HTTP routes share.

use std::sync::{Arc, OnceLock};

use super::open_requests::OpenRequests;
use super::openclaw::SocketServer;
use crate::channels::slack::Slack;
use crate::service::Service;

/// This is empty while the pod waits for its database or NATS.
pub type AppState = Arc<OnceLock<Started>>;

pub struct Started {
    pub service: Arc<Service>,
    pub sockets: Arc<SocketServer>,
    pub completions: Arc<OpenRequests>,
    pub slack: Option<Arc<Slack>>,
}
