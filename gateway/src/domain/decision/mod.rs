//! [`decide`]: from a session's state and a command to the changes that are to be committed.

mod approvals;
mod changes;
mod decide;
mod lookups;
mod transitions;

pub use changes::{Changes, NewEntry, NewFile, TreeChange};
pub use decide::{Context, Decided, Decision, ModelInfo, Undecided, decide};
pub use lookups::{Branch, Lookup, Lookups, SavedDraft, StoredEntry};
