//! What methods are declared with.

#[macro_use]
mod params;
#[macro_use]
mod results;
mod call;
mod values;

pub use call::{Answer, Call, Failure, Method, Peer, Sequencing};
pub use params::{Params, parse};
pub use results::{Either, MessageJson, Payload, Refusal, to_json};
pub use values::{Any, Id, Int, Key, Prose, Text, Thinking};
