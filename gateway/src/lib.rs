//! Claw Gateway: a replicated chat gateway for AI agents.
//!
//! `docs/architecture.md` has a map of these modules, and `tests/tests/imports.rs` says which may use which.

mod agent;
mod api;
mod auth;
mod blobs;
mod channels;
mod cli;
mod clock;
mod cluster;
mod confine;
mod documents;
mod domain;
mod egress;
mod events;
#[cfg(test)]
mod fuzz;
mod gateway;
mod jobs;
mod json;
mod metrics;
mod model;
mod run_log;
mod sandbox;
mod service;
mod settings;
mod shares;
mod store;
mod tools;
mod traces;
mod transcript;
mod transfer;
mod worker;
mod workspace;
mod writer;

pub use cli::main;
