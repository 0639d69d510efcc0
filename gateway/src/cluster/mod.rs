//! What makes many pods one gateway: membership, placement, and the only NATS.

mod bus;
mod membership;
mod messages;
mod nats;
mod placement;

pub use bus::{Bus, Request};
pub use membership::Membership;
pub use messages::{Event, Order, TextPiece, Topic, UnrecordedAbort};
pub use nats::{NatsLink, NatsSettings, Subscription};
