//! OpenAI's Responses API, used without state: the server stores nothing, and reasoning goes back
//! encrypted.

mod decode;
mod encode;

pub use decode::Events;
pub use encode::encode;
