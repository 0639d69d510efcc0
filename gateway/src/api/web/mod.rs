//! What browsers fetch over plain HTTP.

mod file_body;
pub mod files;
pub mod logged_in;
pub mod my_data;
pub mod page;
pub mod refusal;
pub mod workspace;
