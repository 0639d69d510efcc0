//! What a transcript holds. This JSON is stored, so it may only gain optional fields and kinds.

use serde::{Deserialize, Serialize};

use super::{FileKind, Reply, ToolCall};
use crate::clock;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    /// 1 for the root.
    pub depth: i64,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Body {
    pub timestamp: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub injected_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    pub content: Content,
}

/// Who wrote a message in a tenant that several people share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Author {
    /// In the same form as a run's owner.
    pub id: String,
    pub name: String,
}

impl Body {
    pub fn new(content: Content) -> Self {
        Self {
            timestamp: clock::now_ms(),
            run_id: None,
            injected_by: None,
            author: None,
            content,
        }
    }

    /// Replaces a stored entry that cannot be read. Users see it, and the model does not.
    pub fn unreadable() -> Self {
        let text = "(This message is damaged in the database, and cannot be read.)".to_owned();
        Self::new(Content::CommandReply { text })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Content {
    User(UserMessage),
    /// An injected instruction.
    System {
        text: String,
    },
    Assistant(Answer),
    /// Injected text that is shown and sent as the assistant's.
    Note {
        text: String,
    },
    ToolResult(ToolResult),
    /// What the `message` tool sent to this chat. The model has it already, in its call.
    Sent {
        text: String,
    },
    /// A slash command. The model sees neither it nor its reply.
    Command {
        text: String,
    },
    CommandReply {
        text: String,
    },
    Reset,
    Compaction(Compaction),
    /// Written by a newer release during a rollout.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct UserMessage {
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<ReplyTarget>,
}

impl UserMessage {
    pub fn of_text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

/// Describes a file. Its bytes are stored separately, under `id`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    pub id: String,
    pub mime_type: String,
    pub file_name: Option<String>,
    pub size_bytes: usize,
    /// For a document, the size of its text. That is 0 for a file that has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text_bytes: Option<usize>,
    /// Where it was put in the workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl Attachment {
    pub fn is_image(&self) -> bool {
        FileKind::of(&self.mime_type) == FileKind::Image
    }

    /// Where a client with a credential downloads it.
    pub fn url(&self) -> String {
        format!("/attachments/{}", self.id)
    }

    /// About how much text it has.
    pub fn text_size(&self) -> usize {
        match self.is_image() {
            true => 0,
            false => self.text_bytes.unwrap_or(self.size_bytes),
        }
    }
}

/// The message replied to, as it was shown then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplyTarget {
    pub id: String,
    pub sender: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub reply: Reply,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abort: Option<AbortCause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// It only repeats what the run has sent with the `message` tool, and is not shown again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_repeat: bool,
    /// The files of its `MEDIA:` lines, as they were then.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Attachment>,
    /// For each such line without a file, a sentence for the user.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unattached: Vec<String>,
}

impl Answer {
    pub fn hands_over_files(&self) -> bool {
        !self.files.is_empty() || !self.unattached.is_empty()
    }

    pub fn is_cut_short(&self) -> bool {
        self.abort.is_some() || self.error.is_some()
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self {
            reply,
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AbortCause {
    Rpc,
    StopCommand,
    Interrupt,
    /// The session was reset or deleted.
    Reset,
}

impl AbortCause {
    /// The `stopReason` of the `aborted` event.
    pub fn stop_reason(self) -> &'static str {
        match self {
            Self::Rpc => "rpc",
            Self::StopCommand => "stop",
            Self::Interrupt => "aborted",
            Self::Reset => "restart",
        }
    }

    /// The `origin` of the stored message's `openclawAbort`.
    pub fn origin(self) -> &'static str {
        match self {
            Self::StopCommand => "stop-command",
            Self::Rpc | Self::Interrupt | Self::Reset => "rpc",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub call_id: String,
    pub name: String,
    pub text: String,
    pub is_error: bool,
}

impl ToolResult {
    pub const UNKNOWN_OUTCOME: &str = "The run was interrupted before this call returned. Its outcome is unknown: it may or may not have taken effect.";

    /// The result of a call that an abort or a crash interrupted. The call is never run again.
    pub fn unknown(call: &ToolCall) -> Self {
        Self {
            call_id: call.id.clone(),
            name: call.name.clone(),
            text: Self::UNKNOWN_OUTCOME.to_owned(),
            is_error: true,
        }
    }
}

/// After this entry, the model sees `summary` in place of everything before the first kept entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    pub summary: String,
    pub first_kept_id: String,
    pub first_kept_depth: i64,
    pub reason: CompactionReason,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CompactionReason {
    Manual,
    AutoThreshold,
    OverflowRetry,
}

/// An id for an entry, a session or an attachment.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
