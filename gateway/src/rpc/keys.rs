//! From what a client calls a session to its canonical key.

use claw_config::Agent;
use claw_protocol::ErrorShape;
use serde::Deserialize;

use super::params::{Id, Key};
use super::{Api, Call, parse};
use crate::run::session_not_found;
use crate::store::{Session, SessionKey, Tenant};

impl Api {
    pub fn agent(&self, id: Option<&str>) -> Result<&Agent, ErrorShape> {
        let agents = &self.runner.agents;
        let Some(id) = id else {
            return Ok(agents.default_agent());
        };
        agents
            .find(&id.trim().to_lowercase())
            .ok_or_else(|| ErrorShape::invalid(format!("unknown agent id {id:?}")))
    }

    /// The session that a request is about, if it names one well enough.
    pub fn session_named_in(&self, tenant: &Tenant, params: &str) -> Option<SessionKey> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Named {
            #[serde(alias = "sessionKey")]
            key: Key,
            agent_id: Option<Id>,
        }
        let named: Named = parse(params, |_| true).ok()?;
        self.session_key(tenant, &named.key, named.agent_id.as_deref())
            .ok()
    }

    pub fn session_key(
        &self,
        tenant: &Tenant,
        spelling: &str,
        agent_id: Option<&str>,
    ) -> Result<SessionKey, ErrorShape> {
        let asked = &self.agent(agent_id)?.id;
        let key = SessionKey::spelled(tenant.clone(), spelling, asked);
        let Some(agent) = key.agent_id() else {
            return Ok(key);
        };
        if agent_id.is_some() && agent != asked {
            return Err(ErrorShape::invalid(format!(
                "the session key belongs to agent {agent:?}, not to {asked:?}"
            )));
        }
        if key.name() == "main" {
            return Ok(SessionKey::new(
                tenant.clone(),
                &format!("agent:{agent}:{}", self.main_key),
            ));
        }
        Ok(key)
    }
}

impl Call<'_> {
    pub(super) fn key(
        self,
        spelling: &str,
        agent_id: &Option<Id>,
    ) -> Result<SessionKey, ErrorShape> {
        self.api
            .session_key(&self.caller.tenant, spelling, agent_id.as_deref())
    }

    /// A key under which to create or run. An agent that has left the config can only be read.
    pub(super) fn writable_key(
        self,
        spelling: &str,
        agent_id: &Option<Id>,
    ) -> Result<SessionKey, ErrorShape> {
        let key = self.key(spelling, agent_id)?;
        self.api.agent(key.agent_id())?;
        Ok(key)
    }

    pub(super) async fn existing(self, key: &SessionKey) -> Result<Session, ErrorShape> {
        self.runner
            .store
            .session(key)
            .await?
            .ok_or_else(session_not_found)
    }
}
