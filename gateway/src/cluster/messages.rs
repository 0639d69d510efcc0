//! What pods say to each other. Any of it may be lost, late or repeated.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::store::{Assignment, Change, Head, SessionKey, Tenant};
use crate::transcript::AbortCause;

/// What a pod can listen to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Commits and live text of all of a tenant's sessions.
    Tenant(Tenant),
    /// Only their commits.
    Commits(Tenant),
    /// Commits and live text of one session.
    Session(SessionKey),
}

impl Topic {
    /// Every topic that carries the session's commits.
    pub fn covering(key: &SessionKey) -> [Self; 3] {
        [
            Self::Tenant(key.tenant.clone()),
            Self::Commits(key.tenant.clone()),
            Self::Session(key.clone()),
        ]
    }
}

/// News of a session, for the pods whose clients follow it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Event {
    Change(Arc<Change>),
    /// Stands for a change that is too large to send.
    Head(Head),
    Text(Arc<TextPiece>),
}

impl Event {
    pub fn key(&self) -> &SessionKey {
        match self {
            Self::Change(change) => &change.head.key,
            Self::Head(head) => &head.key,
            Self::Text(piece) => &piece.key,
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
    Start(Assignment),
    /// Answered once the run has ended.
    Abort {
        assignment: Assignment,
        cause: AbortCause,
    },
    /// The store has ended the run, or given it to another pod. Answered once its task has ended.
    Release(Assignment),
    AbortUnrecorded(UnrecordedAbort),
    /// Publish the run's text again from its start.
    Resend {
        run: i64,
    },
    /// Answered with the start of the run's text.
    TextSoFar(Assignment),
    RingChanged,
    /// So that a client cannot guess faster by trying every pod.
    FailedLogIn {
        address: IpAddr,
        seen_by: String,
    },
}

/// An abort that could not be committed, which each holder checks against its own runs.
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
