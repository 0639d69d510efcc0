//! What the parts of the channel share.

use std::sync::Arc;
use std::time::Instant;

use claw_config::SlackConfig;
use hashlink::LruCache;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, OnceCell};

use super::api::{Api, Called, text};
use super::pace::Pace;
use crate::service::Service;

const CACHED_MEMBERS: usize = 2000;

pub struct Slack {
    pub(super) service: Arc<Service>,
    pub(super) config: SlackConfig,
    pub(super) api: Api,
    pub(super) pace: Pace,
    /// What `users.info` has said, and when.
    pub(super) members: Mutex<LruCache<String, (Instant, Value)>>,
    /// Tells this pod's dispatcher of new work. Another pod's finds it within a second.
    pub(super) has_work: Notify,
    bot: OnceCell<Bot>,
}

pub(super) struct Bot {
    pub member: String,
    pub workspace: String,
}

impl Slack {
    /// `None` if Slack is off.
    pub fn new(service: &Arc<Service>) -> anyhow::Result<Option<Arc<Self>>> {
        let Some(config) = service.settings.current().config.channels.slack().cloned() else {
            return Ok(None);
        };
        Ok(Some(Arc::new(Self {
            service: service.clone(),
            api: Api::new(&config)?,
            config,
            pace: Pace::default(),
            members: Mutex::new(LruCache::new(CACHED_MEMBERS)),
            has_work: Notify::new(),
            bot: OnceCell::new(),
        })))
    }

    pub fn takes_requests_at(&self, path: &str) -> bool {
        self.config.webhook_path() == Some(path)
    }

    pub(super) async fn bot(&self) -> Called<&Bot> {
        let ask = || async {
            let answer = self.api.call("auth.test", json!({})).await?;
            Ok(Bot {
                member: text(&answer["user_id"]).to_owned(),
                workspace: text(&answer["team_id"]).to_owned(),
            })
        };
        self.bot.get_or_try_init(ask).await
    }
}
