//! What browsers fetch over plain HTTP.

pub mod accounts;
mod file_body;
pub mod files;
mod logged_in;
pub mod page;
mod refusal;
pub mod workspace;
