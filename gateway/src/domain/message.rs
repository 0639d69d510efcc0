//! A user's message, before it is stored.

use bytes::Bytes;

use super::{RunOptions, SessionKey};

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
    pub options: RunOptions,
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
            options,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.uploads.is_empty()
    }

    /// What must be the same when the message is sent again under its key.
    pub(super) fn request_parts(&self) -> impl Iterator<Item = &[u8]> {
        let texts = [
            "send",
            &self.text,
            self.reply_to_id.as_deref().unwrap_or_default(),
        ];
        let files = self
            .uploads
            .iter()
            .map(|it| it.inline.as_deref().unwrap_or(it.id.as_bytes()));
        texts.map(str::as_bytes).into_iter().chain(files)
    }
}
