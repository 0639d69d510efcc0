//! What a run's row holds.

use claw_config::{QueueMode, ThinkingLevel};
use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::JsonColumns;
use super::{Result, SessionKey};
use crate::transcript::AbortCause;

macro_rules! run_columns {
    () => {
        "runs.id AS run, run_id, kind, state, pod, attempt, resumes, owner, request_hash, entry_id, options, abort_cause, ending,
         accepted_at, started_at, ended_at"
    };
}
pub(super) use run_columns;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunKind {
    Turn,
    /// Holds the session's turn, like a reply.
    Compaction,
    /// Outlives its turn, beside the next ones, and ends with its pod.
    Background,
    /// Done within its own request. The row only remembers the idempotency key.
    Receipt,
}

impl RunKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Turn => "turn",
            Self::Compaction => "compaction",
            Self::Background => "background",
            Self::Receipt => "receipt",
        }
    }

    fn from_name(name: &str) -> Self {
        [Self::Turn, Self::Compaction, Self::Background]
            .into_iter()
            .find(|kind| kind.name() == name)
            .unwrap_or(Self::Receipt)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    Queued,
    Running,
    Ended,
}

impl RunState {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Ended => "ended",
        }
    }

    fn from_name(name: &str) -> Self {
        [Self::Queued, Self::Running]
            .into_iter()
            .find(|state| state.name() == name)
            .unwrap_or(Self::Ended)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RunOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_mode: Option<QueueMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<ThinkingLevel>,
    /// The starter's name, if they were an admin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin: Option<String>,
    /// For a steering message: the id of the run that it was sent to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steers: Option<String>,
    /// For a compaction: keep this many entries and write no summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_entries: Option<usize>,
    /// For a compaction: what its summary should dwell on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub focus: Option<String>,
    /// For a background run: what lists show for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// No `chat.send` asked for this run, so it has no `chat` events.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub silent: bool,
}

#[derive(Clone, Debug)]
pub struct NewRun {
    /// The idempotency key.
    pub run_id: String,
    pub kind: RunKind,
    /// Who may abort it without being an admin.
    pub owner: String,
    /// Tells a repeated request from another one under the same key.
    pub request_hash: String,
    /// The entry that its input becomes.
    pub entry_id: String,
    pub options: RunOptions,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub row: i64,
    pub run_id: String,
    pub kind: RunKind,
    pub state: RunState,
    pub pod: Option<String>,
    /// Rises whenever the run is given to a pod.
    pub attempt: i64,
    /// How often a pod has died under it.
    pub resumes: i64,
    pub owner: String,
    pub request_hash: String,
    pub entry_id: String,
    pub options: RunOptions,
    /// An abort that is committed, and that the holder has yet to honour.
    pub abort: Option<AbortCause>,
    pub ending: Option<Ending>,
    pub accepted_at: i64,
    pub started_at: Option<i64>,
    pub ended_at: Option<i64>,
}

impl Run {
    pub(super) fn from_row(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            row: row.try_get("run")?,
            run_id: row.try_get("run_id")?,
            kind: RunKind::from_name(row.try_get("kind")?),
            state: RunState::from_name(row.try_get("state")?),
            pod: row.try_get("pod")?,
            attempt: row.try_get("attempt")?,
            resumes: row.try_get("resumes")?,
            owner: row.try_get("owner")?,
            request_hash: row.try_get("request_hash")?,
            entry_id: row.try_get("entry_id")?,
            options: row
                .json_or("options", RunOptions::default)
                .unwrap_or_default(),
            abort: abort_cause(row),
            ending: row.json_or("ending", || {
                Outcome::error("how it ended cannot be read").into()
            }),
            accepted_at: row.try_get("accepted_at")?,
            started_at: row.try_get("started_at")?,
            ended_at: row.try_get("ended_at")?,
        })
    }

    /// Whether it is running and keeps the session's other turns waiting.
    pub fn holds_turn(&self) -> bool {
        self.state == RunState::Running && self.kind != RunKind::Background
    }

    /// The fence: whether the run is still in the hands that `assignment` put it in.
    pub fn is_held_by(&self, assignment: &Assignment) -> bool {
        self.state == RunState::Running
            && (self.row, self.attempt) == (assignment.run, assignment.attempt)
    }

    pub fn assignment(&self, key: &SessionKey) -> Assignment {
        Assignment {
            key: key.clone(),
            run: self.row,
            run_id: self.run_id.clone(),
            attempt: self.attempt,
            owner: self.owner.clone(),
            pod: self.pod.clone(),
            is_background: self.kind == RunKind::Background,
        }
    }
}

/// A cause that cannot be read is still an order to stop.
pub(super) fn abort_cause(row: &AnyRow) -> Option<AbortCause> {
    row.json_or("abort_cause", || AbortCause::Rpc)
}

/// One attempt at a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub key: SessionKey,
    pub run: i64,
    pub run_id: String,
    pub attempt: i64,
    pub owner: String,
    pub is_background: bool,
    /// `None` while no pod can take it.
    pub pod: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    /// The entries whose texts make up the run's reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<String>,
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            answers: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum Outcome {
    Final,
    Aborted { cause: AbortCause },
    Error { kind: ErrorKind, message: String },
}

impl Outcome {
    pub fn error(message: impl Into<String>) -> Self {
        Self::Error {
            kind: ErrorKind::Unknown,
            message: message.into(),
        }
    }

    /// The `state` of the `chat` event.
    pub fn state(&self) -> &'static str {
        match self {
            Self::Final => "final",
            Self::Aborted { .. } => "aborted",
            Self::Error { .. } => "error",
        }
    }

    /// The `status` of a session whose last run ended so.
    pub(super) fn session_status(&self) -> &'static str {
        match self {
            Self::Final => "done",
            Self::Aborted { .. } => "killed",
            Self::Error {
                kind: ErrorKind::Timeout,
                ..
            } => "timeout",
            Self::Error { .. } => "failed",
        }
    }
}

/// The `errorKind` of the `chat` event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Refusal,
    Timeout,
    RateLimit,
    ContextLength,
    #[serde(other)]
    Unknown,
}
