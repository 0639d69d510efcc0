//! What is kept of conversations in Slack, without Slack's wire format.

use super::SessionKey;

/// How long a one-time link can be confirmed.
pub const SLACK_LINK_CODE_MS: i64 = 60 * 60 * 1000;

/// Where a message is posted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SlackPlace {
    pub channel: String,
    pub thread: Option<String>,
}

/// A message from Slack that waits to be handled.
#[derive(Clone, Debug)]
pub struct SlackEvent {
    pub channel: String,
    /// Slack's id of the message within its channel. It also orders them.
    pub ts: String,
    /// Names the direct messages or the thread that it belongs to.
    pub conversation: String,
    pub sender: String,
    pub at: i64,
    pub message: String,
}

/// A run whose reply is owed to Slack.
#[derive(Clone, Debug)]
pub struct SlackReply {
    pub id: i64,
    pub key: SessionKey,
    pub run_id: String,
    pub place: SlackPlace,
    /// In direct messages, the only user whose runs are shown.
    pub user_id: Option<String>,
    pub at: i64,
    /// What has been posted so far.
    pub progress: String,
    /// Rises with every commit to the session.
    pub session_rev: i64,
}

#[derive(Clone, Debug)]
pub struct SlackAccount {
    /// The ids of its workspace and its user.
    pub id: String,
    pub name: String,
}
