//! Finds a session's agent and models.

use std::sync::Arc;

use claw_config::{Agent, Config};

use crate::domain::{Session, SessionKey};
use crate::model::{Model, Models};
use crate::tools::Tools;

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

    /// The session's agent, or the default agent if that one is no longer configured.
    pub fn of(&self, key: &SessionKey) -> &Agent {
        key.agent_id()
            .and_then(|id| self.find(id))
            .unwrap_or_else(|| self.default_agent())
    }

    /// The models to try, in order. A model chosen for the session has no fallbacks.
    pub fn models_of(&self, session: &Session) -> Vec<Arc<Model>> {
        let chosen = session.details.model.as_deref();
        match chosen.and_then(|reference| self.models.find(reference)) {
            Some(chosen) => vec![chosen],
            None => self.models.of_agent(&self.of(&session.key).id).to_vec(),
        }
    }

    pub fn model_of(&self, session: &Session) -> Arc<Model> {
        self.models_of(session).swap_remove(0)
    }
}
