//! What a follower is told.

use crate::domain::{Approval, Commit, JobEvent, Outcome, SessionKey};
use crate::transcript::{Entry, PlacedMessage, Reply, ToolCall, ToolResult};

/// Holds one value of each type while one event is delivered. The first follower of a way in
/// puts the serialised event here, and the others reuse it.
pub type Shared = hyper::http::Extensions;

pub trait Follower: Send + Sync {
    /// Gets a session's events in order, each once. It must not block, because one task serves
    /// all of the pod's followers.
    fn receive(&self, event: &Event<'_>, shared: &mut Shared);

    /// Gets the events of all of its tenant's jobs, and must show each only to the job's user. They may be lost.
    fn receive_job(&self, _event: &JobEvent) {}
}

pub enum Event<'a> {
    /// A run's text has grown or was replaced. It goes to the topics `Tenant` and `Session`.
    Text(Text<'a>),
    Committed(&'a Commit, Update<'a>),
    /// The pod has missed commits that it can no longer read, so the follower must reload.
    Lost,
}

pub enum Update<'a> {
    // These go to the topics `Tenant` and `Session`.
    RunStarted {
        run_id: &'a str,
    },
    ToolCall {
        run_id: &'a str,
        seq: i64,
        call: &'a ToolCall,
    },
    ToolResult {
        run_id: &'a str,
        seq: i64,
        result: &'a ToolResult,
    },
    /// A message was added for the user to read, and it is no run's reply.
    Injected(&'a Entry),
    RunEnded(RunEnd<'a>),

    // These go to the topics `Commits` and `Session`.
    MessageAppended(&'a Entry),
    /// A compaction began or, with `completed`, is over.
    Compaction {
        run_id: &'a str,
        completed: Option<bool>,
    },

    // These go to every topic. A follower must show them only to those who may decide.
    ApprovalAsked(&'a Approval),
    ApprovalResolved(&'a Approval),

    // This goes to the topic `Commits`.
    SessionChanged(SessionChange<'a>),
}

pub struct Text<'a> {
    pub key: &'a SessionKey,
    pub run_row: i64,
    pub run_id: &'a str,
    /// Orders a run's events. It never falls.
    pub seq: i64,
    pub whole: &'a str,
    /// The length of `whole` in the previous event, or `None` if `whole` replaces that text.
    pub previous_len: Option<usize>,
    /// The run has shown no text before, so no follower can have missed any.
    pub is_first: bool,
    /// This is the stored reply, which may add nothing. The run's end comes next.
    pub is_last: bool,
}

pub struct RunEnd<'a> {
    pub run_row: i64,
    pub run_id: &'a str,
    pub seq: i64,
    /// This is false for a run that ended while it was queued.
    pub has_started: bool,
    pub outcome: &'a Outcome,
    /// The run's whole text, under the id that history has for its last part.
    pub message: Option<PlacedMessage<'a>>,
    pub last_reply: Option<&'a Reply>,
}

pub enum SessionChange<'a> {
    RunStarted {
        run_id: &'a str,
    },
    RunEnded {
        run_id: &'a str,
        outcome: &'a Outcome,
    },
    Other {
        reason: &'a str,
    },
}
