//! Claw Gateway: a replicated chat gateway for AI agents.
//!
//! Imports point one way: `edge` → `rpc` → `run` → `agent` → `model`, `tools`. Below them, and
//! knowing none of them, are `cluster`, `store` and `transcript`. `transfer` uses only the last two.

mod agent;
mod cli;
mod clock;
mod cluster;
mod edge;
#[cfg(test)]
mod fuzz;
mod gateway;
mod json;
mod metrics;
mod model;
mod rpc;
mod run;
mod store;
mod tools;
mod transcript;
mod transfer;
mod workspace;

pub use cli::main;
