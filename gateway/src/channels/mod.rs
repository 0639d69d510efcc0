//! Chat services in which the agent answers. Each translates into calls to [`crate::service`].

pub mod slack;
