//! Transcript entries and their projections. Nothing here does I/O.

mod display;
mod entry;
mod filter;
pub mod highlight;
pub mod markdown;
mod media;
mod page;
mod reply;
pub mod terms;
mod text;

pub use display::*;
pub use entry::*;
pub use filter::{DisplayFilter, show_note, show_partial_reply, show_reply, show_user_text};
pub use media::*;
pub use page::*;
pub use reply::*;
pub use text::*;
