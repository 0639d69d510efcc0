//! A run, and the states that it goes through.

use std::sync::Arc;

use claw_config::{QueueMode, ThinkingLevel};
use serde::{Deserialize, Serialize};

use super::{ClientSettings, Ending, Payer, SessionKey, Tenant};
use crate::transcript::AbortCause;

#[derive(Clone, Debug)]
pub struct Run {
    /// The id of its row, which is 0 until it is stored.
    pub row: i64,
    /// The idempotency key.
    pub run_id: String,
    pub kind: RunKind,
    pub state: RunState,
    /// Who may abort it without being an admin.
    pub owner: String,
    /// Tells a repeated request from another one under the same key.
    pub request_hash: String,
    /// The id that its input has, or will have, in the transcript.
    pub entry_id: String,
    pub options: RunOptions,
    pub accepted_at: i64,
    pub waits: Waits,
}

/// The times that a turn has waited for approvals. This JSON is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Waits {
    pub count: i64,
    /// How many of them ended in a time-out.
    pub timed_out: i64,
    /// How long those that are over took together. It does not count against the turn's time limit.
    pub total_ms: i64,
    /// When the last one began, and the reply whose calls it was for.
    pub since: i64,
    pub reply_id: String,
    /// The input and output tokens of its model calls before the last one began.
    pub tokens: [u64; 2],
}

/// What one attempt's model calls add to the line that is logged at the end of its run.
#[derive(Clone, Debug, Default)]
pub struct ModelCalls {
    /// The one that was asked last.
    pub model: Option<String>,
    /// Input and output.
    pub tokens: [u64; 2],
    /// Why the last call failed, in words for the operator.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum RunKind {
    Turn,
    /// Keeps the session's messages waiting, as a turn does.
    Compaction,
    /// A command that goes on beside later turns, and ends when its pod stops.
    Background,
    /// Done within its own request. The row only records that the idempotency key is used.
    Receipt,
    /// A kind of a newer release.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunState {
    /// Its message waits on the run's row, and is not in the transcript yet.
    Queued,
    Running(Attempt),
    /// It waits for approvals, on no pod. It still holds its session's turn.
    Waiting {
        /// The attempt that asked. Its `abort` is set only by a pod of version 0.1.0.
        last: Attempt,
        until: i64,
    },
    Ended {
        ending: Ending,
        was_started: bool,
        ended_at: Option<i64>,
    },
    /// A state or kind of a newer release. The run has not ended, and is left to that release's pods.
    Unknown {
        abort: Option<AbortCause>,
    },
}

/// One pod's try at a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    /// Rises whenever the run is given to a pod. Only the pod with the current number may write.
    pub number: i64,
    /// `None` while no pod can take the run.
    pub pod: Option<String>,
    /// How many pods have died while they ran it.
    pub resumes: i64,
    /// When the first attempt began.
    pub started_at: i64,
    /// An abort that is committed, and that the pod has yet to carry out.
    pub abort: Option<AbortCause>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RunOptions {
    #[serde(skip_serializing_if = "Origin::is_socket")]
    pub origin: Origin,
    /// What an API client has set. It can be large, so it is not kept once the run has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Arc<ClientSettings>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_mode: Option<QueueMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<ThinkingLevel>,
    /// The starter's name, if they were an admin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin: Option<String>,
    /// The starter, if they are known by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Starter>,
    /// The starter's time zone, if their client gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// The span that accepted it, if that pod sends traces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// Whose session shows as unread once the run has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_for: Option<ResultFor>,
    /// The model is sent none of the session's earlier messages.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub starts_afresh: bool,
    /// What the settings of the channel that it came from add to the system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel_prompt: Option<String>,
    /// For a steering message: the id of the run that it was sent to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steers: Option<String>,
    /// For a message that had to wait: the size of its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_bytes: Option<usize>,
    /// For a compaction: keep this many entries and write no summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_entries: Option<usize>,
    /// For a compaction: what its summary should concentrate on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub focus: Option<String>,
    /// For a background run: what lists show for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// No message asked for this run, so its start and end are not announced.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub silent: bool,
    /// Its calls use nobody's connected account.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_accounts: bool,
}

impl RunOptions {
    pub fn is_client_tool(&self, name: &str) -> bool {
        self.client.as_ref().is_some_and(|it| it.has_tool(name))
    }

    /// Whether a pod of version 0.1.0 would run it wrongly.
    pub fn needs_new_pod(&self) -> bool {
        !self.origin.is_socket() || !self.groups().is_empty()
    }
}

/// The way in by which a run was started.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    #[default]
    Socket,
    Http,
    Schedule,
    Hook,
    Channel,
    /// A way in of a newer release.
    #[serde(other)]
    Unknown,
}

impl Origin {
    fn is_socket(&self) -> bool {
        *self == Self::Socket
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Starter {
    pub name: String,
    pub shares_tenant: bool,
    /// The tenant that pays for the run, if that is not the session's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payer: Option<Tenant>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

/// The user who is to read what a schedule or a hook has started.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResultFor {
    pub user_id: String,
    /// For a session that has no title yet.
    pub title: String,
}

impl RunOptions {
    /// For a run that no person has just asked for. It never joins or interrupts another.
    pub fn unattended(origin: Origin) -> Self {
        Self {
            origin,
            queue_mode: Some(QueueMode::Followup),
            ..Self::default()
        }
    }

    pub fn is_unattended(&self) -> bool {
        matches!(self.origin, Origin::Schedule | Origin::Hook)
    }
}

/// A short name for a run, which its error and its line in the log both have.
pub fn reference(key: &SessionKey, run_id: &str) -> String {
    let named = [key.tenant.as_str(), key.as_str(), run_id].join("\0");
    format!(
        "{:08x}",
        xxhash_rust::xxh3::xxh3_64(named.as_bytes()) as u32
    )
}

/// Names one attempt at a run, in messages between pods.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub key: SessionKey,
    pub run: i64,
    pub run_id: String,
    pub attempt: i64,
    pub owner: String,
    pub is_background: bool,
    /// Lets the worker's first read check the run's budgets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payer: Option<Box<Payer>>,
    pub pod: Option<String>,
}

/// Why a pod stops working on a run that is not finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The pod is shutting down, and another is to continue.
    HandBack,
    Abort(AbortCause),
    /// The run has ended or has a later attempt, so this one may store nothing more.
    Superseded,
}

impl RunOptions {
    /// The starter's groups.
    pub fn groups(&self) -> &[String] {
        self.user.as_ref().map_or(&[], |user| &user.groups)
    }
}

impl Run {
    pub fn attempt(&self) -> Option<&Attempt> {
        match &self.state {
            RunState::Running(attempt) => Some(attempt),
            _ => None,
        }
    }

    /// The current attempt, or the last one of a run that waits.
    pub fn latest_attempt(&self) -> Option<&Attempt> {
        match &self.state {
            RunState::Waiting { last, .. } => Some(last),
            _ => self.attempt(),
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, RunState::Waiting { .. })
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.state {
            RunState::Ended { ending, .. } => Some(ending),
            _ => None,
        }
    }

    /// Whether it keeps the session's other messages waiting.
    pub fn holds_turn(&self) -> bool {
        matches!(
            self.state,
            RunState::Running(_) | RunState::Waiting { .. } | RunState::Unknown { .. }
        ) && self.kind != RunKind::Background
    }

    /// Its tokens, given those of the current attempt.
    pub fn tokens_with(&self, attempt: [u64; 2]) -> [u64; 2] {
        [0, 1].map(|kind| self.waits.tokens[kind].saturating_add(attempt[kind]))
    }

    /// The starter's name.
    pub fn user_name(&self) -> &str {
        (self.options.user.as_ref()).map_or(claw_config::SHARED_SECRET_NAME, |it| &it.name)
    }

    /// `tenant` is that of the run's session. All who use the shared secret are one user.
    pub fn payer(&self, tenant: &Tenant) -> Payer {
        let (user_id, groups) = match &self.options.user {
            Some(user) => (self.owner.clone(), user.groups.clone()),
            None => (claw_config::SHARED_SECRET_NAME.to_owned(), Vec::new()),
        };
        let own = self.options.user.as_ref().and_then(|it| it.payer.as_ref());
        Payer {
            tenant: own.unwrap_or(tenant).clone(),
            user_id,
            groups,
        }
    }

    pub fn assignment(&self, key: &SessionKey) -> Assignment {
        Assignment {
            key: key.clone(),
            run: self.row,
            run_id: self.run_id.clone(),
            attempt: self.attempt().map_or(0, |attempt| attempt.number),
            owner: self.owner.clone(),
            pod: self.attempt().and_then(|attempt| attempt.pod.clone()),
            is_background: self.kind == RunKind::Background,
            payer: Some(self.payer(&key.tenant).into()),
        }
    }
}
