//! The OpenAI-compatible API.

mod access;
mod body;
mod bounded;
mod completions;
mod errors;
mod exchange;
mod live_text;
mod messages;
mod models;
mod request;
mod routes;
mod wire;

pub use routes::routes;
