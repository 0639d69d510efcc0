//! What happens within a run: the prompt, the model calls, and compaction.

mod ask;
mod compaction;
mod prompt;
mod repeats;
mod system_prompt;
mod turn;
mod window;

use std::sync::Arc;

use claw_config::{Agent, Config};
pub use system_prompt::ProjectContext;
pub use turn::Turn;
pub use window::inline_bytes;

use crate::model::{FailureKind, Model, ModelError, Models};
use crate::store::{Context, ErrorKind, Session, SessionKey};
use crate::tools::{Host, Tools};
use crate::transcript::Content;

/// What an agent needs of the run that it works for. Dropping the agent's future stops all that
/// it has started.
pub trait Run: Host {
    /// The transcript as it is now, within the bytes that `budget` allows.
    fn context(
        &self,
        budget: impl Fn(&Session) -> usize + Send + Sync,
    ) -> impl Future<Output = Result<Context, Halt>> + Send;

    fn attachment(&self, id: &str) -> impl Future<Output = Result<Option<Vec<u8>>, Halt>> + Send;

    /// Starts a reply. The text of an unfinished one is void.
    fn begin_reply(&self, model: &Model);

    fn emit(&self, text: &str);

    /// Returns once `content` is durable, and the run may go on.
    fn commit(&self, content: Content) -> impl Future<Output = Result<(), Halt>> + Send;

    /// Lets steering messages into the transcript, between two model calls.
    fn admit_steering(&self) -> impl Future<Output = Result<(), Halt>> + Send;
}

/// Why an agent did not finish.
#[derive(Debug)]
pub enum Halt {
    /// The run has been told to stop, and knows why.
    Stopped,
    Failed {
        kind: ErrorKind,
        message: String,
    },
}

impl Halt {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed {
            kind: ErrorKind::Unknown,
            message: message.into(),
        }
    }

    /// Adds what the user can do about a failure.
    fn advising(mut self, advice: &str) -> Self {
        if let Self::Failed { message, .. } = &mut self {
            *message = format!("{}. {advice}", message.trim_end_matches('.'));
        }
        self
    }
}

impl From<ModelError> for Halt {
    fn from(error: ModelError) -> Self {
        let kind = match error.kind {
            FailureKind::Timeout => ErrorKind::Timeout,
            FailureKind::RateLimit => ErrorKind::RateLimit,
            FailureKind::ContextLength => ErrorKind::ContextLength,
            FailureKind::Refusal => ErrorKind::Refusal,
            FailureKind::Unknown => ErrorKind::Unknown,
        };
        Self::Failed {
            kind,
            message: error.message,
        }
    }
}

/// The configured agents and their models and tools.
pub struct Agents {
    /// The default agent is first.
    agents: Vec<Agent>,
    pub models: Models,
    pub tools: Tools,
}

impl Agents {
    pub fn new(config: &Config, models: Models, tools: Tools) -> Self {
        Self {
            agents: config.agents(),
            models,
            tools,
        }
    }

    pub fn all(&self) -> &[Agent] {
        &self.agents
    }

    pub fn default_agent(&self) -> &Agent {
        &self.agents[0]
    }

    pub fn find(&self, id: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.id == id)
    }

    /// The default agent also stands in for one that has left the config.
    pub fn of(&self, key: &SessionKey) -> &Agent {
        key.agent_id()
            .and_then(|id| self.find(id))
            .unwrap_or_else(|| self.default_agent())
    }

    /// The models to try, in order. One chosen for the session has no fallbacks.
    pub fn models_of(&self, session: &Session) -> Vec<Arc<Model>> {
        match session
            .details
            .model
            .as_deref()
            .and_then(|reference| self.models.find(reference))
        {
            Some(chosen) => vec![chosen],
            None => self.models.of_agent(&self.of(&session.key).id).to_vec(),
        }
    }

    pub fn model_of(&self, session: &Session) -> Arc<Model> {
        self.models_of(session).swap_remove(0)
    }
}
