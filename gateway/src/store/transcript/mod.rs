//! Entries, their branches, and replies that are still streaming.

pub mod branches;
mod context;
mod context_cache;
mod drafts;
pub mod entries;

pub use context::Context;
pub use context_cache::ContextCache;
pub use drafts::DraftPiece;
pub use entries::ShownRow;
