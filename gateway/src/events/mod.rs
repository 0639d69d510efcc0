//! Who on this pod follows which sessions, and the typed events that they get.

mod dispatch;
mod event;
mod feed;
mod followers;
mod idle_sessions;
mod live_text;

pub use dispatch::whole_reply;
pub use event::{Event, Follower, RunEnd, SessionChange, Shared, Text, Update};
pub use feed::Feed;
pub use followers::{Followers, Following};
pub use idle_sessions::IdleSessions;
