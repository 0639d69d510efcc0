//! The channel as the newest settings have it.

use std::sync::Arc;

use parking_lot::RwLock;

use super::dispatch;
use super::handle::Slack;
use crate::metrics::InternalError;
use crate::service::Service;

/// It holds `None` while Slack is off.
#[derive(Clone)]
pub struct Current(Arc<RwLock<Option<Arc<Slack>>>>);

impl Current {
    pub fn new(service: &Arc<Service>) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Slack::new(service)?.into())))
    }

    pub fn get(&self) -> Option<Arc<Slack>> {
        self.0.read().clone()
    }

    /// Starts the channel again whenever its settings change. What it owes to Slack is in the database.
    pub async fn run(self, service: Arc<Service>) {
        let mut settings = service.settings.0.clone();
        let mut running = self.get().map(|it| it.config.clone());
        loop {
            let changed = settings.wait_for(|it| it.config.channels.slack() != running.as_ref());
            running = tokio::select! {
                () = dispatch::run(self.get()) => return,
                Ok(new) = changed => new.config.channels.slack().cloned(),
            };
            let slack = Slack::new(&service).inspect_err(|it| InternalError::Slack.report(it));
            *self.0.write() = slack.unwrap_or_default();
        }
    }
}
