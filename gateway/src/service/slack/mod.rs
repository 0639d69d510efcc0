//! What `channels/slack` needs besides the use cases of every way in.

mod events;
mod links;
mod replies;

pub use replies::{ReplyPart, ReplyState, RunStage};
