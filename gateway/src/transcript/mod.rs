//! Transcript entries and their projections. Nothing here does I/O.

mod reply;

pub use reply::*;
