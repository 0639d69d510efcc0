//! What the HTTP routes share.

use std::sync::{Arc, OnceLock};

use super::open_requests::OpenRequests;
use super::openclaw::SocketServer;
use crate::channels::slack;
use crate::service::Service;
use crate::settings::SettingsSender;

/// This is empty while the pod waits for its database or NATS.
pub type AppState = Arc<OnceLock<Started>>;

pub struct Started {
    pub service: Arc<Service>,
    pub sockets: Arc<SocketServer>,
    pub completions: Arc<OpenRequests>,
    pub slack: slack::Current,
    pub settings_sender: Arc<SettingsSender>,
}
