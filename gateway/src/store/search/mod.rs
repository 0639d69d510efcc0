//! Full-text search of messages and of memory.

mod index;
mod memory;
mod query;

pub use index::Due;
pub use memory::Passage;
pub use query::Hit;
