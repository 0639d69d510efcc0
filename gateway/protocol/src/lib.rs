//! Wire types of OpenClaw's gateway protocol, version 4, and a client for it.

pub mod client;
mod error;
mod json;
mod scope;

pub use error::{ErrorCode, ErrorShape};
pub use json::from_json;
pub use scope::Scope;

/// The one protocol version spoken.
pub const VERSION: i64 = 4;
/// Where a gateway listens unless it is told otherwise.
pub const DEFAULT_PORT: u16 = 18789;
/// The largest frame, in bytes, that a gateway reads.
pub const MAX_PAYLOAD: usize = 25 * 1024 * 1024;
/// How many bytes a gateway queues for a connection before it gives up on it.
pub const MAX_BUFFERED_BYTES: usize = 50 * 1024 * 1024;

/// What a client may ask for in `connect`'s `caps`.
pub mod capability {
    /// Send `chat` and `agent` events only for the sessions that the connection subscribed to.
    pub const SESSION_SCOPED_EVENTS: &str = "session-scoped-events";
    /// Send the `tool` stream of `agent` events.
    pub const TOOL_EVENTS: &str = "tool-events";
    /// Leave the cumulative text out of deltas, and the `assistant` stream out of `agent` events.
    pub const DELTA_ONLY: &str = "delta-only";
}
