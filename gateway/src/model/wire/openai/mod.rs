//! OpenAI's chat completions API, which many other servers also implement.

mod decode;
mod encode;

pub use decode::Chunks;
pub use encode::encode;
