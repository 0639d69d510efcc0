//! The WebSocket under the protocol.

mod close;
mod stream;
mod websocket;

pub use close::Close;
pub use websocket::{MAX_HANDSHAKE_BYTES, Socket, receive};
