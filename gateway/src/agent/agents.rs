//! Finds a session's agent and models, among those that a user's groups allow.

use std::collections::BTreeMap;
use std::sync::Arc;

use claw_config::{Agent, Allowed, Config, GroupConfig};

use crate::domain::{Error, Result, Session, SessionKey};
use crate::model::{Model, Models};
use crate::tools::Tools;

pub struct Agents {
    /// The default agent is first.
    agents: Vec<Agent>,
    groups: BTreeMap<String, GroupConfig>,
    pub models: Models,
    pub tools: Tools,
}

impl Agents {
    pub fn new(config: &Config, models: Models, tools: Tools) -> Self {
        Self {
            agents: config.agents(),
            groups: config.gateway.auth.groups.clone(),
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

    pub fn allowed<'a>(&'a self, groups: &'a [String]) -> Allowed<'a> {
        Allowed::new(&self.groups, groups)
    }

    /// The agents that a member of `groups` may use. Their default is first.
    pub fn usable_by(&self, groups: &[String]) -> Vec<&Agent> {
        let allowed = self.allowed(groups);
        self.all()
            .iter()
            .filter(|it| allowed.agent(&it.id))
            .collect()
    }

    pub fn default_for(&self, groups: &[String]) -> &Agent {
        let usable = self
            .agents
            .iter()
            .find(|it| self.allowed(groups).agent(&it.id));
        usable.unwrap_or_else(|| self.default_agent())
    }

    /// Those of `models` that a member of `groups` may use.
    pub fn usable_among(&self, models: &[Arc<Model>], groups: &[String]) -> Vec<Arc<Model>> {
        let is_usable =
            |it: &&Arc<Model>| groups.is_empty() || self.allowed(groups).model(&it.reference());
        models.iter().filter(is_usable).cloned().collect()
    }

    /// The agent's own models that a member of `groups` may use, or else the first other one that they may.
    pub fn chain_of(&self, agent: &Agent, groups: &[String]) -> Vec<Arc<Model>> {
        let mut chain = self.usable_among(self.models.of_agent(&agent.id), groups);
        if chain.is_empty() {
            chain.extend(
                self.usable_among(self.models.all(), groups)
                    .into_iter()
                    .next(),
            );
        }
        chain
    }

    /// The models to try, in order. A model chosen for the session has no fallbacks, and counts only for those who may use it.
    /// It is empty only if [`Self::require_turn`] fails.
    pub fn models_of(&self, session: &Session, groups: &[String]) -> Vec<Arc<Model>> {
        let chosen = session
            .details
            .model
            .as_deref()
            .and_then(|it| self.models.find(it));
        let chosen = self.usable_among(chosen.as_slice(), groups);
        match chosen.is_empty() {
            true => self.chain_of(self.of(&session.key), groups),
            false => chosen,
        }
    }

    pub fn model_of(&self, session: &Session, groups: &[String]) -> Arc<Model> {
        self.first_of(self.models_of(session, groups))
    }

    /// Somebody who may use no model can still read, and a session must show one.
    pub fn first_of(&self, models: Vec<Arc<Model>>) -> Arc<Model> {
        let any = || self.models.all()[0].clone();
        models.into_iter().next().unwrap_or_else(any)
    }

    pub fn require_agent(&self, agent: &Agent, groups: &[String]) -> Result<()> {
        let refusal =
            || Error::NotAllowed(format!("your groups may not use the agent {:?}", agent.id));
        self.allowed(groups)
            .agent(&agent.id)
            .then_some(())
            .ok_or_else(refusal)
    }

    /// Whether a member of `groups` may have a model answer in the session.
    pub fn require_turn(&self, key: &SessionKey, groups: &[String]) -> Result<()> {
        self.require_agent(self.of(key), groups)?;
        match self.chain_of(self.of(key), groups).is_empty() {
            true => Err(Error::NotAllowed(
                "your groups may use none of the models".to_owned(),
            )),
            false => Ok(()),
        }
    }
}
