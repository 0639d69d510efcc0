//! What followers of a session are told about a commit. Pods of different releases exchange this JSON.

use serde::{Deserialize, Serialize};

use super::{Approval, Ending, Session, SessionKey};
use crate::transcript::Entry;

/// Names one commit to one session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitHead {
    pub session_row: i64,
    pub key: SessionKey,
    pub position: i64,
    pub at: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    pub head: CommitHead,
    /// When the commit before this one was, which tells a new follower whether it missed it.
    pub previous_at: i64,
    pub facts: Vec<Fact>,
    /// The entries that the facts name, unless they have been deleted since.
    pub entries: Vec<Entry>,
    /// The approvals that the facts name, as of this commit or later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    /// The session as of this commit or later. `None` once it is deleted.
    pub session: Option<Session>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Fact {
    Appended {
        entry_id: String,
    },
    Started {
        run: i64,
        run_id: String,
    },
    Ended {
        run: i64,
        run_id: String,
        attempt: i64,
        ending: Ending,
    },
    /// A compaction began or, with `completed`, is over.
    Compacting {
        run_id: String,
        completed: Option<bool>,
    },
    Changed {
        reason: String,
    },
    Asked {
        approval_id: String,
    },
    Resolved {
        approval_id: String,
    },
    #[serde(other)]
    Unknown,
}

impl Commit {
    pub fn entry(&self, id: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.id == id)
    }
}
