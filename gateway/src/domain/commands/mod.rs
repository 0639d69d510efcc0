//! The commands that [`decide`](super::decide) applies: one pure function for each way in which a
//! session can change.

mod abort;
mod approvals;
mod branches;
mod compact;
mod finish;
mod inject;
mod notice;
mod partial_reply;
mod send;
mod sessions;
mod slash;
mod steps;
mod takeover;

pub use abort::*;
pub use approvals::*;
pub use branches::*;
pub use compact::*;
pub use finish::*;
pub use inject::*;
pub use notice::*;
pub use send::*;
pub use sessions::*;
pub use slash::*;
pub use steps::*;
pub use takeover::*;
