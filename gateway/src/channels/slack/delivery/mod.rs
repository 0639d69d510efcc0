//! Brings Slack up to date with a session's runs.
//!
//! While a run works, a draft shows its text so far and a Stop button. The reply itself is posted as new messages, and
//! the draft is then deleted. So the reply notifies its reader, and never waits for the workspace's scarce edits.

mod approvals;
mod progress;
mod reply;

pub use reply::advance;
