//! What browsers fetch over plain HTTP.

pub mod files;
pub mod page;
