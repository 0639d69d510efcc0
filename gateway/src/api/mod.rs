//! The listener, and the ways in. Each translates its protocol into calls to [`crate::service`].

mod budgets;
mod client_stream;
mod hooks;
mod inline_file;
mod listener;
mod open_requests;
mod openai;
pub mod openclaw;
mod routes;
mod slack;
mod state;
mod web;

pub use open_requests::OpenRequests;
pub use routes::{serve_clients, serve_metrics};
pub use state::{AppState, Started};
pub use web::page::page_link;
