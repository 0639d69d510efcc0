//! What has been posted of one reply. It is saved before and after each post, so that another pod can go on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::channels::slack::Slack;
use crate::channels::slack::api::{Called, Failure, items, text};
use crate::channels::slack::pace::{POST_EVERY, Slot};
use crate::channels::slack::post::Post;
use crate::domain::SlackReply;

/// Allows for a difference between Slack's clock and the database's.
const CLOCK_MARGIN_SECONDS: i64 = 60;

/// This JSON is stored.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// Slack's id for each message and file that it shows, by name.
    pub posted: BTreeMap<String, String>,
    /// The name and time of a post whose answer has not been seen.
    unanswered: Option<(String, i64)>,
    /// Slack's id for each file that is uploaded, by name.
    pub uploaded: BTreeMap<String, String>,
    /// For each approval that still shows buttons, the name of their message.
    pub open_approvals: BTreeMap<String, String>,
    pub draft_hash: String,
    pub drafted_at: i64,
}

pub struct Delivery<'a> {
    pub slack: &'a Slack,
    pub reply: &'a SlackReply,
    pub progress: Progress,
}

impl<'a> Delivery<'a> {
    /// Finds out whether an unanswered post has arrived, since Slack has no idempotency key.
    pub async fn resume(slack: &'a Slack, reply: &'a SlackReply) -> Called<Self> {
        let progress = serde_json::from_str(&reply.progress).unwrap_or_default();
        let mut delivery = Self {
            slack,
            reply,
            progress,
        };
        if let Some((name, at)) = delivery.progress.unanswered.take() {
            match delivery.find(&name, at).await {
                Ok(Some(ts)) => drop(delivery.progress.posted.insert(name, ts)),
                // Where the app may not read, a double is better than a loss.
                Ok(None) | Err(Failure::Refused(..)) => {}
                Err(failure) => return Err(failure),
            }
            delivery.save().await?;
        }
        Ok(delivery)
    }

    async fn find(&self, name: &str, posted_at: i64) -> Called<Option<String>> {
        let (place, name) = (&self.reply.place, self.full_name(name));
        let method = match place.thread {
            Some(_) => "conversations.replies",
            None => "conversations.history",
        };
        let oldest = posted_at / 1000 - CLOCK_MARGIN_SECONDS;
        let arguments =
            json!({"channel": place.channel, "ts": place.thread, "oldest": oldest, "limit": 200});
        let answer = self.slack.api.call(method, arguments).await?;
        let found = items(&answer["messages"])
            .iter()
            .find(|it| Post::is_named(it, &name));
        Ok(found.map(|it| text(&it["ts"]).to_owned()))
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}-{}-{name}", self.reply.id, self.reply.at)
    }

    pub fn now(&self) -> i64 {
        self.slack.service.membership.now_ms()
    }

    /// Fails once this pod has lost the lease.
    pub async fn save(&self) -> Called<()> {
        let progress = serde_json::to_string(&self.progress).expect("it has only string keys");
        match self
            .slack
            .service
            .save_slack_reply(self.reply, Some(&progress))
            .await?
        {
            true => Ok(()),
            false => Err(Failure::Unavailable(
                "this pod may no longer post a reply".to_owned(),
            )),
        }
    }

    /// Does nothing if a message of this name has been posted.
    pub async fn post(&mut self, name: &str, post: Post) -> Called<()> {
        if self.progress.posted.contains_key(name) {
            return Ok(());
        }
        let slot = self
            .slack
            .pace
            .wait(&self.reply.place.channel, POST_EVERY)
            .await;
        self.post_in(slot, name, post).await
    }

    pub async fn post_in(&mut self, _slot: Slot, name: &str, post: Post) -> Called<()> {
        const METHOD: &str = "chat.postMessage";
        if self.slack.api.is_limited(METHOD) {
            return Err(Failure::Limited(METHOD));
        }
        self.progress.unanswered = Some((name.to_owned(), self.now()));
        self.save().await?;
        let arguments = post.named(&self.full_name(name)).at(&self.reply.place);
        let answer = match self.slack.api.call(METHOD, arguments).await {
            Err(failure @ Failure::Unavailable(_)) => return Err(failure),
            answer => answer,
        };
        self.progress.unanswered = None;
        if let Ok(answer) = &answer {
            self.progress
                .posted
                .insert(name.to_owned(), text(&answer["ts"]).to_owned());
        }
        self.save().await?;
        answer.map(drop)
    }
}
