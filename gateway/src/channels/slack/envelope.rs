//! Takes what Slack sends, by either route, as far as it must go before it is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::api::{Called, items, text};
use super::message::{SharedFile, Written};
use super::metrics::{METRICS, count};
use super::{Slack, buttons};
use crate::domain::SlackEvent;
use crate::metrics::InternalError;

/// Slack waits for 3 s.
const ANSWER_LIMIT: Duration = Duration::from_millis(2500);
/// Several times a message of 40,000 characters, which an event holds twice.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;

/// Returns whether to acknowledge it. Slack sends an event again if it is not.
pub async fn accept(slack: &Arc<Slack>, payload: Value) -> bool {
    let slack = slack.clone();
    // It goes on past the limit, since Slack does not repeat a click.
    let accepting = tokio::spawn(async move {
        let accepted = match text(&payload["type"]) {
            "event_callback" => store(&slack, &payload).await,
            "block_actions" => buttons::click(&slack, &payload).await.map(|()| "clicked"),
            _ => Ok("ignored"),
        };
        count(&METRICS.events, accepted.as_ref().map_or("failed", |it| it));
        let report = |failure: &_| {
            InternalError::Slack.report(format_args!("cannot take an event: {failure}"))
        };
        accepted.inspect_err(report).is_ok()
    });
    matches!(timeout(ANSWER_LIMIT, accepting).await, Ok(Ok(true)))
}

/// Returns the outcome's name.
async fn store(slack: &Slack, payload: &Value) -> Called<&'static str> {
    let (bot, event) = (slack.bot().await?, &payload["event"]);
    let [channel, sender, ts, words] =
        ["channel", "user", "ts", "text"].map(|name| text(&event[name]));
    let is_id = |id: &&str| {
        (1..=32).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '.')
    };
    let is_members_message = matches!(text(&event["type"]), "message" | "app_mention")
        && matches!(
            text(&event["subtype"]),
            "" | "file_share" | "thread_broadcast"
        )
        && event["bot_id"].is_null()
        && sender != bot.member
        && [channel, sender, ts].iter().all(is_id);
    if !is_members_message {
        return Ok("ignored");
    }
    let thread = event["thread_ts"].as_str().filter(is_id);
    let is_direct = event["channel_type"] == "im";
    let is_addressed = is_direct
        || ['>', '|']
            .iter()
            .any(|end| words.contains(&format!("<@{}{end}", bot.member)));
    let (conversation, needs_conversation, channel_prompt) = if is_direct {
        if !slack.config.admits_direct(sender) {
            return Ok("ignored");
        }
        (channel.to_owned(), false, None)
    } else {
        let is_shared = payload["is_ext_shared_channel"] == true;
        let Some(settings) = slack.config.channel(channel, is_shared, sender) else {
            return Ok("ignored");
        };
        let needs_conversation = !is_addressed && settings.require_mention != Some(false);
        if needs_conversation && thread.is_none() {
            return Ok("ignored");
        }
        (
            format!("{channel}:{}", thread.unwrap_or(ts)),
            needs_conversation,
            settings.system_prompt,
        )
    };
    let files = items(&event["files"]).iter();
    let written = Written {
        text: words.to_owned(),
        thread: thread.map(str::to_owned),
        is_direct,
        is_addressed,
        channel_prompt,
        files: files
            .map(|it| SharedFile::deserialize(it).unwrap_or_default())
            .collect(),
    };
    // A retry, and the `app_mention` that comes with a `message`, have the same channel and `ts`.
    let event = SlackEvent {
        channel: channel.to_owned(),
        ts: ts.to_owned(),
        conversation,
        sender: sender.to_owned(),
        at: slack.service.membership.now_ms(),
        message: serde_json::to_string(&written).expect("it has only string keys"),
    };
    if !slack
        .service
        .add_slack_event(&event, needs_conversation)
        .await?
    {
        return Ok("ignored");
    }
    slack.has_work.notify_one();
    Ok("stored")
}
