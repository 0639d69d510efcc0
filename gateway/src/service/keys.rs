//! From the names that a client gives to agents and sessions to their canonical forms.

use claw_config::Agent;

use crate::domain::{Error, Result, SessionKey, Tenant};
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

    /// The sessions of an agent that has left the config can only be read.
    pub(super) fn require_agent_of(&self, key: &SessionKey) -> Result<()> {
        self.agent(key.agent_id()).map(drop)
    }
}
