//! The protocol's methods. Each is a line in `table.rs` and a function that translates its params
//! into a call of the service, and the outcome into its result.

// `object!` names each type parameter after its field.
#![allow(non_camel_case_types)]

#[macro_use]
mod declaration;

mod accounts;
mod approval_views;
mod approvals;
mod artifacts;
mod attachments;
mod branches;
mod catalog;
mod chat;
mod compaction;
mod cron;
mod dispatch;
mod history;
mod listing;
mod markdown;
mod overview;
mod records;
mod sessions;
mod skills;
mod slack;
mod subscriptions;
mod table;
#[cfg(test)]
mod tests;
mod tokens;
mod tools;
mod usage;
mod users;
mod views;
mod workspace;

pub use approval_views::{ApprovalView, ResolvedView};
pub use catalog::bare_health;
pub use declaration::{Answer, Method, Peer, Sequencing, parse};
pub use dispatch::{answer, session_named_in};
pub use table::METHODS;
pub use views::{DEFAULT_MAX_CHARS, SessionInfo, SessionMessage};
