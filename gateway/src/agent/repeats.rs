//! Detects a model that only repeats tool calls which it has already made in this turn.

use std::collections::HashSet;

use claw_config::CoreTool;
use parking_lot::Mutex;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::run::TurnError;
use crate::transcript::{ToolCall, ToolResult};

/// This and [`STOP_AT_ROUNDS`] count consecutive rounds without a new call.
const WARN_FROM_ROUNDS: usize = 3;
const STOP_AT_ROUNDS: usize = 20;
const WARNING: &str = "\n\n[You are repeating the same call with the same arguments. Stop repeating it: use the results that you have, try something different, or answer the user. Otherwise this turn will be stopped.]";

#[derive(Default)]
pub struct Repeats(Mutex<State>);

#[derive(Default)]
struct State {
    seen: HashSet<u64>,
    has_new_call: bool,
    idle_rounds: usize,
}

impl Repeats {
    /// Adds a warning to the result of a call that keeps being repeated.
    pub fn note(&self, call: &ToolCall, result: &mut ToolResult) {
        // Parsing makes the order of keys and the spacing irrelevant.
        let arguments = serde_json::from_str::<Value>(&call.arguments);
        let arguments = arguments.map_or_else(|_| call.arguments.clone(), |it| it.to_string());
        // Polling a background command is progress for as long as the command writes something new.
        let is_poll = call.name == CoreTool::Process.name();
        let output = if is_poll { result.text.as_str() } else { "" };
        let identity = [call.name.as_str(), &arguments, output].join("\0");
        let mut state = self.0.lock();
        if state.seen.insert(xxh3_64(identity.as_bytes())) {
            state.has_new_call = true;
        } else if state.idle_rounds + 1 >= WARN_FROM_ROUNDS {
            result.text += WARNING;
        }
    }

    pub fn end_round(&self) -> Result<(), TurnError> {
        let mut state = self.0.lock();
        state.idle_rounds = match std::mem::take(&mut state.has_new_call) {
            true => 0,
            false => state.idle_rounds + 1,
        };
        if state.idle_rounds < STOP_AT_ROUNDS {
            return Ok(());
        }
        Err(TurnError::failed(format!(
            "the model was stopped, because it repeated the same tool call in {STOP_AT_ROUNDS} rounds, even after being told"
        )))
    }
}
