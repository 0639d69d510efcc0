//! Stored data that only some decisions need, and that is read only when one asks for it.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::domain::{Approval, Run};
use crate::transcript::{Attachment, Body, Entry};

#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Entry(String),
    /// The messages of the queued runs with these rows.
    Inputs(RangeInclusive<i64>),
    /// The newest saved draft of the run with this row.
    Draft(i64),
    /// The last assistant entry after the entry with this id, and all that follow it.
    LastStep(String),
    /// The approvals of the run with this row, from the wait with this number.
    Approvals(i64, i64),
    /// Uploads or attachments of the tenant.
    Files(Vec<String>),
    /// The path to an entry.
    Branch(String),
}

/// The answers so far. An inner `None` means that the thing was looked for and does not exist.
#[derive(Default)]
pub struct Lookups {
    /// The run that has used the request's idempotency key. It is read with the session.
    pub earlier_run: Option<Run>,
    pub entries: HashMap<String, Option<StoredEntry>>,
    /// By entry id: the message, or why it cannot be used.
    pub inputs: HashMap<String, Result<Body, &'static str>>,
    pub draft: Option<Option<SavedDraft>>,
    /// Newest first.
    pub last_step: Option<Vec<Entry>>,
    pub approvals: Option<Vec<Approval>>,
    pub files: Option<HashMap<String, Attachment>>,
    pub branch: Option<Option<Branch>>,
}

/// An entry and its place in the tree.
#[derive(Clone, Debug)]
pub struct StoredEntry {
    pub entry: Entry,
    pub parent_id: Option<String>,
    pub is_active: bool,
    /// Whether it is the end of a branch that is not the active one.
    pub is_tip: bool,
}

/// The raw text that a run had streamed when its pod last saved it.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedDraft {
    pub entry_id: String,
    pub text: String,
}

/// A path from the root of a transcript. The default is the empty one.
#[derive(Clone, Debug, Default)]
pub struct Branch {
    pub leaf_id: Option<String>,
    pub depth: i64,
    /// Down to this depth it is the same as the active path.
    pub shared_depth: i64,
    /// The depth of its last reset, or 0.
    pub reset_depth: i64,
    /// The depth of the oldest entry that its last compaction keeps, or 0.
    pub kept_depth: i64,
}
