//! What browsers fetch over plain HTTP.

pub mod accounts;
mod file_body;
pub mod files;
pub mod logged_in;
pub mod my_data;
mod notice;
pub mod page;
pub mod refusal;
pub mod sign_in;
pub mod workspace;
