//! Full-text search of messages.

mod index;
mod query;

pub use index::Due;
pub use query::Hit;
