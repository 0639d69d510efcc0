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
pub use filter::{
    DisplayFilter, handed_paths, show_note, show_partial_reply, show_reply,
    show_reply_with_media_lines, show_user_text,
};
pub use media::*;
pub use page::*;
pub use reply::*;
pub use text::*;
