//! A tenant's own rules for commands, in the shape of OpenClaw's approvals file.

use std::collections::BTreeMap;

use claw_config::{AllowlistEntry, ExecAsk, ExecSecurity};
use serde::Deserialize;

/// OpenClaw's other keys are kept in the stored file, and have no effect.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ExecRules {
    defaults: AgentRules,
    /// `*` is for every agent.
    agents: BTreeMap<String, AgentRules>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AgentRules {
    pub security: Option<ExecSecurity>,
    pub ask: Option<ExecAsk>,
    pub allowlist: Vec<AllowlistEntry>,
}

impl ExecRules {
    pub fn entries(&self) -> impl Iterator<Item = &AllowlistEntry> {
        let all = self.agents.values().chain([&self.defaults]);
        all.flat_map(|rules| &rules.allowlist)
    }

    /// The agent's own settings come first, then those of `*`, then the defaults. The lists add up.
    pub fn of(self, agent: &str) -> AgentRules {
        let named = |name: &str| {
            self.agents
                .iter()
                .find(|(id, _)| id.trim().eq_ignore_ascii_case(name))
        };
        let layers = || {
            [named(agent), named("*")]
                .into_iter()
                .flatten()
                .map(|(_, rules)| rules)
                .chain([&self.defaults])
        };
        AgentRules {
            security: layers().find_map(|it| it.security),
            ask: layers().find_map(|it| it.ask),
            allowlist: layers().flat_map(|it| it.allowlist.clone()).collect(),
        }
    }
}
