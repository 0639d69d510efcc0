//! What makes many pods one gateway: membership, placement, and the only NATS.

mod bus;
mod membership;
mod messages;
mod nats;
mod placement;
mod runs;

pub use bus::Bus;
pub use membership::Membership;
pub use messages::{Announcement, Order, Request, TextPiece, Topic, UnrecordedAbort};
pub use nats::{NatsLink, NatsSettings, Subscription};
pub use runs::TEXT_SO_FAR_BYTES;
