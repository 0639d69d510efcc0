//! The messages that the gateway writes. No text in them can mention anybody, and no link unfurls.

use serde_json::{Value, json};

use super::Slack;
use super::api::{Called, Failure};
use super::pace::POST_EVERY;
use crate::domain::SlackPlace;
use crate::metrics::InternalError;

/// What one block holds. It is below the limit of a message's `text` too.
pub const MAX_TEXT_BYTES: usize = 3000;

pub struct Post {
    /// For notifications and screen readers.
    text: String,
    blocks: Vec<Value>,
}

impl Post {
    pub fn formatted(mrkdwn: &str) -> Self {
        // Without `verbatim`, Slack turns @here and the names of members into mentions.
        let text = json!({"type": "mrkdwn", "text": mrkdwn, "verbatim": true});
        Self {
            text: mrkdwn.to_owned(),
            blocks: vec![json!({"type": "section", "text": text, "expand": true})],
        }
    }

    /// `code` is shown character for character, which no escaping in mrkdwn achieves.
    pub fn literal(mrkdwn: &str, code: &str) -> Self {
        let mut post = Self::formatted(mrkdwn);
        let block =
            json!({"type": "rich_text_preformatted", "elements": [{"type": "text", "text": code}]});
        post.blocks
            .push(json!({"type": "rich_text", "elements": [block]}));
        post
    }

    /// Each button has a label and an action's id.
    pub fn with_buttons(mut self, buttons: &[(&str, &str)], value: &str) -> Self {
        let buttons = Vec::from_iter(buttons.iter().map(|(label, action)| {
            json!({"type": "button", "text": {"type": "plain_text", "text": label}, "action_id": action, "value": value})
        }));
        if !buttons.is_empty() {
            self.blocks
                .push(json!({"type": "actions", "elements": buttons}));
        }
        self
    }

    /// The name by which the message is found among the channel's.
    pub fn named(mut self, name: &str) -> Self {
        self.blocks[0]["block_id"] = name.into();
        self
    }

    pub fn is_named(message: &Value, name: &str) -> bool {
        message["blocks"][0]["block_id"] == name
    }

    pub fn at(self, place: &SlackPlace) -> Value {
        let mut arguments = self.arguments(&place.channel);
        arguments["thread_ts"] = json!(place.thread);
        (arguments["unfurl_links"], arguments["unfurl_media"]) = (false.into(), false.into());
        arguments
    }

    pub fn replacing(self, channel: &str, ts: &str) -> Value {
        let mut arguments = self.arguments(channel);
        arguments["ts"] = ts.into();
        arguments
    }

    fn arguments(self, channel: &str) -> Value {
        json!({"channel": channel, "text": self.text, "blocks": self.blocks, "parse": "none", "link_names": false})
    }
}

pub async fn tell_directly(slack: &Slack, place: &SlackPlace, mrkdwn: &str) -> Called<()> {
    let _slot = slack.pace.wait(&place.channel, POST_EVERY).await;
    unless_refused(
        slack
            .api
            .call("chat.postMessage", Post::formatted(mrkdwn).at(place))
            .await,
    )
}

/// Only `member` sees it.
pub async fn tell_privately(
    slack: &Slack,
    place: &SlackPlace,
    member: &str,
    mrkdwn: &str,
) -> Called<()> {
    let mut arguments = Post::formatted(mrkdwn).at(place);
    arguments["user"] = member.into();
    unless_refused(slack.api.call("chat.postEphemeral", arguments).await)
}

/// For a call that the rest of the work can do without.
pub fn unless_refused<T>(called: Called<T>) -> Called<()> {
    match called {
        Err(refusal @ Failure::Refused(..)) => {
            InternalError::Slack.report(refusal);
            Ok(())
        }
        other => other.map(drop),
    }
}
