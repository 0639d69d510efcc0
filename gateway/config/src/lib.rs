//! Claw Gateway's settings. The keys are OpenClaw's, so that an `openclaw.json` loads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How long a model may think before it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ThinkingLevel {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Adaptive,
    Max,
}
