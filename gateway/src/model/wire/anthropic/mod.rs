//! Anthropic's Messages API.

mod decode;
mod encode;

pub use decode::Events;
pub use encode::encode;
