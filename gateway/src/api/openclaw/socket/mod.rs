//! The WebSocket under the protocol.

mod close;
mod position;
mod stream;
mod websocket;

pub use close::Close;
pub use websocket::{FRAGMENT_BYTES, MAX_HANDSHAKE_BYTES, Received, Socket, receive};
