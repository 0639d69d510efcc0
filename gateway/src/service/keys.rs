//! From the names that a client gives to agents and sessions to their canonical forms.

use std::sync::Arc;

use claw_config::Agent;

use crate::domain::{Caller, Error, Result, SessionKey, Tenant};
use crate::model::Model;
use crate::settings::Settings;

impl Settings {
    /// Without an id, the default agent.
    pub fn agent(&self, id: Option<&str>) -> Result<&Agent> {
        let Some(id) = id else {
            return Ok(self.agents.default_agent());
        };
        let agent = self.agents.find(&id.trim().to_lowercase());
        agent.ok_or_else(|| Error::Invalid(format!("unknown agent id {id:?}")))
    }

    /// The caller's default is first.
    pub fn agents_for(&self, caller: &Caller) -> Vec<&Agent> {
        self.agents.usable_by(&caller.groups)
    }

    /// As [`Self::agent`], among those that the caller may use.
    pub fn agent_for(&self, caller: &Caller, id: Option<&str>) -> Result<&Agent> {
        let agent = match id {
            Some(_) => self.agent(id)?,
            None => self.agents.default_for(&caller.groups),
        };
        self.agents
            .require_agent(agent, &caller.groups)
            .map(|()| agent)
    }

    pub fn models_for(&self, caller: &Caller) -> Vec<Arc<Model>> {
        self.agents
            .usable_among(self.agents.models.all(), &caller.groups)
    }

    /// A key that names no agent is of the caller's default agent.
    pub fn session_key_for(
        &self,
        caller: &Caller,
        spelling: &str,
        agent_id: Option<&str>,
    ) -> Result<SessionKey> {
        let default = &self.agents.default_for(&caller.groups).id;
        let key = SessionKey::spelled(caller.tenant.clone(), spelling, default);
        let spelling = if agent_id.is_some() {
            spelling
        } else {
            key.as_str()
        };
        self.session_key(&caller.tenant, spelling, agent_id)
    }

    pub fn session_key(
        &self,
        tenant: &Tenant,
        spelling: &str,
        agent_id: Option<&str>,
    ) -> Result<SessionKey> {
        let asked = &self.agent(agent_id)?.id;
        let key = SessionKey::spelled(tenant.clone(), spelling, asked);
        match key.agent_id() {
            Some(agent) if agent_id.is_some() && agent != asked => Err(Error::Invalid(format!(
                "the session key belongs to agent {agent:?}, not to {asked:?}"
            ))),
            Some(agent) if key.name() == "main" => {
                let main = format!("agent:{agent}:{}", self.config.main_key());
                Ok(SessionKey::new(key.tenant, &main))
            }
            _ => Ok(key),
        }
    }

    /// The agent parts of an agent's keys. `global` has an empty one, and is the default agent's.
    pub fn key_parts_of(&self, agent: &Agent) -> [String; 2] {
        let is_default = agent.id == self.agents.default_agent().id;
        [&*agent.id, if is_default { "" } else { &agent.id }].map(str::to_owned)
    }

    /// The sessions of an agent that has left the config, or that the caller may not use, can only be read.
    pub(super) fn require_agent_of(&self, caller: &Caller, key: &SessionKey) -> Result<()> {
        self.agents
            .require_agent(self.agent(key.agent_id())?, &caller.groups)
    }
}
