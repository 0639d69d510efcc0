//! What an API client may set for one run. This JSON is stored until the run ends.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClientSettings {
    /// Is added to the system prompt.
    pub instructions: String,
    /// Tools that the client runs. A call to one ends the run.
    pub tools: Vec<ClientTool>,
    pub generation: Generation,
    /// In place of the session's model.
    pub model: Option<String>,
    /// Whether a call may wait for approval. Otherwise such a call is refused.
    pub may_wait: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientTool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// How the model is to write its reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Generation {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub frequency_penalty: Option<f64>,
    pub presence_penalty: Option<f64>,
    pub seed: Option<i64>,
    pub stop: Vec<String>,
    pub max_tokens: Option<u64>,
    pub format: ReplyFormat,
    pub tool_choice: ToolChoice,
    pub one_call_at_a_time: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ReplyFormat {
    #[default]
    Text,
    Json,
    /// An object with `name` and `schema`, and perhaps `strict` and `description`.
    Schema(Value),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    /// Any of the client's tools.
    Required,
    Named(String),
}

impl ToolChoice {
    pub fn demands_call(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_))
    }
}

impl ClientSettings {
    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }
}
