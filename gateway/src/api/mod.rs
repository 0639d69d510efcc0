//! The listener, and the ways in. Each translates its protocol into calls to [`crate::service`].

mod client_stream;
mod listener;
pub mod openclaw;
mod routes;
mod slack;
mod state;
mod web;

pub use routes::{serve_clients, serve_metrics};
pub use state::{AppState, Started};
pub use web::page::page_link;
