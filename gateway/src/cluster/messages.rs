//! What pods say to each other. Any of it may be lost, late or repeated.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::domain::{Assignment, Commit, CommitHead, JobEvent, SessionKey, Tenant};
use crate::transcript::AbortCause;

/// What can be followed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// The runs of all of a tenant's sessions, with their live text.
    Tenant(Tenant),
    /// The messages and changes of all of a tenant's sessions, without live text.
    Commits(Tenant),
    /// The runs and messages of one session.
    Session(SessionKey),
}

impl Topic {
    pub fn tenant(&self) -> &Tenant {
        match self {
            Self::Tenant(tenant) | Self::Commits(tenant) => tenant,
            Self::Session(key) => &key.tenant,
        }
    }

    /// Every topic that carries the session's commits.
    pub fn covering(key: &SessionKey) -> [Self; 3] {
        [
            Self::Tenant(key.tenant.clone()),
            Self::Commits(key.tenant.clone()),
            Self::Session(key.clone()),
        ]
    }
}

/// What a pod tells the pods that follow a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Announcement {
    #[serde(rename = "change")]
    Commit(Arc<Commit>),
    /// This replaces a commit that is too large to send.
    Head(CommitHead),
    Text(Arc<TextPiece>),
    Job(Arc<JobEvent>),
}

impl Announcement {
    pub fn key(&self) -> &SessionKey {
        match self {
            Self::Commit(commit) => &commit.head.key,
            Self::Head(head) => &head.key,
            Self::Text(piece) => &piece.key,
            Self::Job(event) => &event.key,
        }
    }
}

/// Part of the text that a run shows while it streams.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextPiece {
    pub key: SessionKey,
    pub session_row: i64,
    /// The commit that this text comes after.
    pub position: i64,
    pub run: i64,
    pub run_id: String,
    pub pod: String,
    /// Rises whenever the text starts over.
    pub epoch: i64,
    pub seq: i64,
    /// Where `text` belongs, in bytes.
    pub offset: usize,
    pub text: String,
    /// Another piece follows at once, so this one need not be shown by itself.
    pub more: bool,
}

impl TextPiece {
    /// Each attempt of a run numbers its epochs and pieces within a span of this size.
    const ATTEMPT_SPAN: i64 = 1_000_000;

    /// Above every number of this attempt, and below every number of the next.
    pub fn ceiling_of(attempt: i64) -> i64 {
        attempt * Self::ATTEMPT_SPAN
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// Answered, if that is asked, once the task has ended.
    Start(Assignment),
    /// Answered once the run has ended.
    Abort {
        assignment: Assignment,
        cause: AbortCause,
    },
    /// The store has ended the run, or given it to another pod. Answered once its task has ended.
    Release(Assignment),
    /// An abort is about to be committed. The work stops now, and the ending waits for `Abort`.
    AbortComing(Assignment, AbortCause),
    AbortUnrecorded(UnrecordedAbort),
    /// Publish the run's text again from its start.
    Resend {
        run: i64,
    },
    /// Answered with the start of the run's text.
    TextSoFar(Assignment),
    #[serde(rename = "ringChanged")]
    PodsChanged,
    /// Every pod counts the failure, so that a client cannot guess faster by trying them all.
    FailedLogIn {
        address: IpAddr,
        seen_by: String,
    },
}

pub struct Request {
    pub order: Order,
    pub answer: Option<oneshot::Sender<String>>,
}

/// An abort that could not be committed, which each pod checks against its own runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnrecordedAbort {
    pub tenant: Tenant,
    pub key: Option<SessionKey>,
    pub run_id: Option<String>,
    pub spares_background: bool,
    /// `None` for an admin, who may abort anyone's run.
    pub owner: Option<String>,
    pub cause: AbortCause,
}
