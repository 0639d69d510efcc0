//! Slack. Any pod commits an event and acknowledges it. The pod with the lease sends the waiting events to their
//! sessions and writes all replies, so it alone has to keep Slack's rate limits.

mod api;
mod buttons;
mod current;
mod delivery;
mod dispatch;
mod envelope;
mod files;
mod from_mrkdwn;
mod handle;
mod incoming;
mod members;
mod message;
mod metrics;
mod pace;
mod post;
mod socket;
mod split;
mod to_mrkdwn;
mod webhook;

pub use current::Current;
use handle::Slack;
pub use webhook::answer_request;
