//! A session, and its state together with its open runs.

use std::sync::Arc;

use claw_config::ThinkingLevel;
use serde::{Deserialize, Serialize};
use uuid::{Uuid, fmt::Hyphenated};

use super::{Assignment, Attempt, Run, RunState, SessionKey, Stop};
use crate::transcript::{Content, Entry, Usage, headline, prefix, show_user_text};

const TITLE_CHARS: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// The id of its row, which is 0 until it is stored. It is never used again, even for the same key.
    pub row: i64,
    pub key: SessionKey,
    /// Rises with every commit.
    #[serde(default)]
    pub rev: i64,
    /// The number of its last announced commit.
    pub position: i64,
    /// What clients call the current branch.
    pub session_id: String,
    pub leaf_id: Option<String>,
    pub depth: i64,
    /// The depth of the last reset, or 1.
    pub history_start: i64,
    /// The depth of the oldest entry that the model still sees.
    pub context_start: i64,
    pub label: Option<String>,
    pub archived: bool,
    pub details: Details,
    pub updated_at: i64,
}

/// The part of a session that is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Details {
    pub title: Option<String>,
    /// The user who created it, spelt like a run's owner. The shared secret is no user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
    pub model: Option<String>,
    pub thinking_level: Option<ThinkingLevel>,
    pub verbose_level: Option<String>,
    pub send_policy: Option<SendPolicy>,
    pub pinned: bool,
    /// The ids of the runs that have not ended, so that lists need not read the runs.
    pub open_runs: Vec<String>,
    pub last_status: Option<String>,
    pub last_error: Option<String>,
    pub last_usage: Option<Usage>,
    /// Whether it has had files in blobs, which pods of version 0.1.0 cannot read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_files: bool,
    /// Whether it has had a run that pods of version 0.1.0 would run wrongly.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_new_runs: bool,
    /// It is in no list and no search, and is deleted soon after its last change. Only its first commit sets this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub one_off: bool,

    /// The JSON as it is stored, where that is known. A commit checks that it is unchanged.
    #[serde(skip)]
    pub stored: Option<Arc<str>>,
    /// The stored JSON cannot be read. It is written back as it is, so that it can be repaired.
    #[serde(skip)]
    pub is_damaged: bool,
    /// A newer release's fields, which this one must not drop.
    #[serde(flatten)]
    pub other: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SendPolicy {
    Allow,
    Deny,
}

impl Session {
    /// A session as it would be if it were created now.
    pub fn unstored(key: SessionKey, model: Option<String>) -> Self {
        Self {
            row: 0,
            key,
            rev: 0,
            position: 0,
            session_id: String::new(),
            leaf_id: None,
            depth: 0,
            history_start: 1,
            context_start: 1,
            label: None,
            archived: false,
            details: Details {
                model,
                ..Details::default()
            },
            updated_at: 0,
        }
    }

    /// It changes whenever the model loses part of the conversation, as by a reset, a rewind or a compaction.
    pub fn context_id(&self) -> i64 {
        xxhash_rust::xxh3::xxh3_64(
            format!("{} {} {}", self.row, self.session_id, self.context_start).as_bytes(),
        )
        .cast_signed()
    }

    pub fn needs_new_pod(&self) -> bool {
        self.details.has_files || self.details.has_new_runs
    }

    pub fn is_busy(&self) -> bool {
        !self.details.open_runs.is_empty()
    }

    /// Its label, or the key that a user chose. A title is only the start of its first message.
    pub fn name(&self) -> &str {
        // Clients put a word of their own before the UUID, as in `tui-UUID`.
        let is_generated = |name: &&str| {
            let end = name.get(name.len().saturating_sub(Hyphenated::LENGTH)..);
            end.is_some_and(|end| Uuid::try_parse(end).is_ok())
        };
        let chosen = Some(self.key.name()).filter(|name| !is_generated(name));
        self.label.as_deref().or(chosen).unwrap_or_default()
    }

    pub fn is_stored(&self) -> bool {
        self.row != 0
    }

    /// Entries since the last reset, hidden ones included.
    pub fn message_count(&self) -> i64 {
        self.depth + 1 - self.history_start
    }

    /// Makes `entry` the session's leaf.
    pub fn advance_to(&mut self, entry: &Entry) {
        self.leaf_id = Some(entry.id.clone());
        self.depth = entry.depth;
        let details = &mut self.details;
        match &entry.body.content {
            Content::User(message) if details.title.is_none() => {
                let title = headline(&show_user_text(prefix(&message.text, 4096)), TITLE_CHARS);
                details.title = Some(title).filter(|title| !title.is_empty());
            }
            Content::Assistant(answer) if answer.reply.usage.is_some() => {
                details.last_usage = answer.reply.usage
            }
            Content::Reset => {
                (details.title, details.last_usage, details.last_status) = (None, None, None);
                details.last_error = None;
                (self.history_start, self.context_start) = (entry.depth, entry.depth);
            }
            Content::Compaction(compaction) => self.context_start = compaction.first_kept_depth,
            _ => {}
        }
    }
}

/// All that a decision always knows of a session.
#[derive(Clone, Debug)]
pub struct SessionState {
    pub session: Session,
    /// The runs that have not ended, in the order accepted.
    pub runs: Vec<Run>,
}

impl SessionState {
    pub fn idle(session: Session) -> Self {
        Self {
            session,
            runs: Vec::new(),
        }
    }

    pub fn turn(&self) -> Option<&Run> {
        self.runs.iter().find(|run| run.holds_turn())
    }

    pub fn queue(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.state == RunState::Queued)
    }

    pub fn waiting_bytes(&self) -> usize {
        self.queue()
            .filter_map(|run| run.options.waiting_bytes)
            .sum()
    }

    /// The run and its attempt, if `assignment` still names the current one. This is the fence.
    pub fn assigned(&self, assignment: &Assignment) -> Option<(&Run, &Attempt)> {
        let run = self.runs.iter().find(|run| run.row == assignment.run)?;
        let attempt = run.attempt().filter(|it| it.number == assignment.attempt)?;
        Some((run, attempt))
    }

    /// The run if its pod may go on with it, or else why not.
    pub fn may_continue(&self, assignment: &Assignment) -> Result<&Run, Stop> {
        let (run, attempt) = self.assigned(assignment).ok_or(Stop::Superseded)?;
        attempt
            .abort
            .map_or(Ok(run), |cause| Err(Stop::Abort(cause)))
    }
}
