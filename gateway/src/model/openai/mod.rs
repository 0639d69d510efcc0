//! OpenAI's chat completions, as its many imitators speak it too.

mod decode;
mod encode;

pub use decode::Chunks;
pub use encode::encode;
