//! HTTP requests to a provider.

pub mod endpoint;
pub mod stream;
