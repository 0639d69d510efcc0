//! What browsers fetch over plain HTTP.

mod file_body;
pub mod files;
mod logged_in;
pub mod my_data;
pub mod page;
mod refusal;
pub mod workspace;
