//! Slack's events, the replies that it is owed, and who its members are.

mod events;
mod links;
mod replies;
