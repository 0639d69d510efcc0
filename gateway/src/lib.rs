//! Claw Gateway: a replicated chat gateway for AI agents.

mod model;
mod transcript;
