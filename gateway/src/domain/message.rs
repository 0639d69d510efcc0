//! A user's message, before it is stored.

use bytes::Bytes;

use super::{RunOptions, SessionKey};
use crate::transcript::Content;

#[derive(Clone)]
pub struct Message {
    pub key: SessionKey,
    /// The idempotency key.
    pub run_id: String,
    pub text: String,
    pub uploads: Vec<Upload>,
    pub reply_to_id: Option<String>,
    /// The leaf that the sender last saw, where `Some(None)` is an empty transcript.
    pub expected_leaf: Option<Option<String>>,
    pub session_id: Option<String>,
    pub allows_commands: bool,
    /// If the message creates its session, that is a one-off session.
    pub is_one_off: bool,
    pub history: Option<Box<History>>,
    pub options: RunOptions,
}

/// What comes before a message, from a client that keeps the conversation itself.
#[derive(Clone)]
pub struct History {
    pub follows: Follows,
    /// What enters the transcript first, each with the number of the message's uploads that are its
    /// own. The message gets the remaining ones. If it is then empty, the last of these is the run's input.
    pub entries: Vec<(Content, usize)>,
    /// Stands for the whole request, of which the session may need only a part.
    pub fingerprint: String,
}

/// Where the session must stand for a message to be accepted.
#[derive(Clone, Debug, PartialEq)]
pub enum Follows {
    /// Anywhere. The message waits if a turn is in progress.
    Anything,
    /// It is empty.
    Nothing,
    /// It is idle, and has nothing after this entry but the results of that entry's own run.
    Entry(String),
}

/// A stored file that a message is to have: an upload, or a file of an earlier message.
#[derive(Clone)]
pub struct Upload {
    pub id: String,
    pub file_name: Option<String>,
    /// Where it is in the workspace, once it has been put there.
    pub path: Option<String>,
    /// Its bytes, if they came with the message. It then has another id each time that is sent.
    pub inline: Option<Bytes>,
}

impl Message {
    /// Text alone, which is never taken for a command.
    pub fn plain(key: SessionKey, run_id: String, text: String, options: RunOptions) -> Self {
        Self {
            key,
            run_id,
            text,
            uploads: Vec::new(),
            reply_to_id: None,
            expected_leaf: None,
            session_id: None,
            allows_commands: false,
            is_one_off: false,
            history: None,
            options,
        }
    }

    pub fn is_empty(&self) -> bool {
        let has_entries = self
            .history
            .as_ref()
            .is_some_and(|it| !it.entries.is_empty());
        self.text.trim().is_empty() && self.uploads.is_empty() && !has_entries
    }

    /// What must be the same when the message is sent again under its key.
    pub(super) fn request_parts(&self) -> Vec<&[u8]> {
        if let Some(history) = &self.history {
            return vec![history.fingerprint.as_bytes()];
        }
        let texts = [
            "send",
            &self.text,
            self.reply_to_id.as_deref().unwrap_or_default(),
        ];
        let files = self
            .uploads
            .iter()
            .map(|it| it.inline.as_deref().unwrap_or(it.id.as_bytes()));
        texts.map(str::as_bytes).into_iter().chain(files).collect()
    }
}
