//! What this gateway is set up with: agents, models and commands, and who the caller is to it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::params::{Id, Key};
use super::views::{thinking_default, thinking_levels};
use super::{Answer, Api, Call, ok, without_nulls};
use crate::agent::inline_bytes;
use crate::clock;
use crate::run::{COMMANDS, Owns};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AgentParams {
    agent_id: Option<Id>,
    session_key: Option<Key>,
}

impl Api {
    /// Needs no scope, so it says nothing of any session.
    pub fn health(&self) -> Value {
        json!({
            "ok": true,
            "ts": clock::now_ms(),
            "durationMs": 0,
            "defaultAgentId": self.runner.agents.default_agent().id,
            "channels": {},
            "channelOrder": [],
            "channelLabels": {},
        })
    }
}

pub async fn health(call: Call<'_>) -> Answer {
    let mut health = call.api.health();
    let agents = call.runner.agents.all().iter().enumerate();
    health["agents"] = agents
        .map(|(index, agent)| json!({"agentId": agent.id, "isDefault": index == 0}))
        .collect();
    ok(health)
}

/// `hello-ok` cannot say this: OpenClaw's clients check it against a closed schema.
pub async fn identity(call: Call<'_>) -> Answer {
    call.no_params("")?;
    let caller = call.caller;
    let id = if caller.owns == Owns::None {
        &caller.name
    } else {
        &caller.owner
    };
    ok(json!({"id": id, "name": caller.name, "tenant": caller.tenant, "owns": caller.owns}))
}

pub async fn agents(call: Call<'_>) -> Answer {
    call.no_params("")?;
    let agents = &call.runner.agents;
    let listed = agents.all().iter().map(|agent| {
        let models: Vec<_> = agents
            .models
            .of_agent(&agent.id)
            .iter()
            .map(|model| model.reference())
            .collect();
        without_nulls(json!({
            "id": agent.id,
            "name": agent.name,
            "identity": without_nulls(json!({"name": agent.name, "emoji": agent.emoji})),
            "model": {"primary": models[0], "fallbacks": models[1..]},
            "thinkingDefault": agent.thinking,
        }))
    });
    ok(
        json!({"defaultId": agents.default_agent().id, "mainKey": call.api.main_key, "scope": "per-sender", "agents": listed.collect::<Value>()}),
    )
}

pub async fn agent_identity(call: Call<'_>) -> Answer {
    let params: AgentParams = call.params("")?;
    let agent = match &params.session_key {
        Some(spelling) => call
            .runner
            .agents
            .of(&call.key(spelling, &params.agent_id)?),
        None => call.api.agent(params.agent_id.as_deref())?,
    };
    ok(without_nulls(
        json!({"agentId": agent.id, "name": agent.name.as_deref().unwrap_or("Assistant"), "emoji": agent.emoji}),
    ))
}

pub async fn models(call: Call<'_>) -> Answer {
    let params: AgentParams =
        call.params("authProfileId provider includeDetails includeProviderCapabilities includeDefaultModels preparedOnly refresh view")?;
    let agent = call.api.agent(params.agent_id.as_deref())?;
    call.runner.agents.models.of_agent(&agent.id)[0]
        .prepare_listing()
        .await;
    let models = call.runner.agents.models.all().iter().map(|model| {
        let input: &[&str] = if model.takes_images() {
            &["text", "image"]
        } else {
            &["text"]
        };
        json!({
            "id": model.id,
            "name": model.name,
            "provider": model.provider,
            "contextWindow": model.context_window(),
            "textFileBytes": inline_bytes(model.context_window()),
            "reasoning": model.reasons(),
            "input": input,
            "thinkingDefault": thinking_default(agent, model),
            "thinkingLevels": thinking_levels(model),
        })
    });
    ok(json!({"models": models.collect::<Value>()}))
}

pub async fn commands(call: Call<'_>) -> Answer {
    let params: AgentParams = call.params("provider scope includeArgs")?;
    call.api.agent(params.agent_id.as_deref())?;
    let commands = COMMANDS.iter().map(|command| {
        json!({
            "name": command.name,
            "textAliases": [format!("/{}", command.name)],
            "description": command.description,
            "source": "native",
            "scope": "text",
            "acceptsArgs": command.takes_text(),
        })
    });
    ok(json!({"commands": commands.collect::<Value>()}))
}

/// No agent here asks structured questions. The Control UI retries this until it gets an answer.
pub async fn questions(call: Call<'_>) -> Answer {
    call.no_params("")?;
    ok(json!({"questions": []}))
}
