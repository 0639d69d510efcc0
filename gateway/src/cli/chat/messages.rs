//! What the console and the conversation send each other.

pub enum Command {
    Say(String),
    Abort,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Starting,
    Idle,
    Busy,
    /// The run waits for an approval.
    Asking,
    /// An abort was asked for, and the run has not ended yet.
    Stopping,
}

#[derive(Debug, PartialEq)]
pub enum Output {
    Text(String),
    /// A status line, which is not part of the conversation.
    Notice(String),
}
