//! How a run ended. This JSON is stored.

use serde::{Deserialize, Serialize};

use crate::transcript::AbortCause;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    /// The entries whose texts make up the run's reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<String>,
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            answers: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum Outcome {
    Final,
    Aborted { cause: AbortCause },
    Error { kind: ErrorKind, message: String },
}

impl Outcome {
    pub fn error(message: impl Into<String>) -> Self {
        Self::Error {
            kind: ErrorKind::Unknown,
            message: message.into(),
        }
    }

    pub fn error_message(&self) -> Option<&str> {
        match self {
            Self::Error { message, .. } => Some(message),
            _ => None,
        }
    }

    /// The same word as in the stored JSON.
    pub fn state(&self) -> &'static str {
        match self {
            Self::Final => "final",
            Self::Aborted { .. } => "aborted",
            Self::Error { .. } => "error",
        }
    }

    /// The `status` of a session whose last run ended so.
    pub(super) fn session_status(&self) -> &'static str {
        match self {
            Self::Final => "done",
            Self::Aborted { .. } => "killed",
            Self::Error {
                kind: ErrorKind::Timeout,
                ..
            } => "timeout",
            Self::Error { .. } => "failed",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorKind {
    Refusal,
    Timeout,
    RateLimit,
    ContextLength,
    /// The model cannot do, or its provider has rejected, what an API client asked for.
    InvalidRequest,
    #[serde(other)]
    Unknown,
}
