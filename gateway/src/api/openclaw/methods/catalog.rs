//! What this gateway is set up with: agents, models and commands, and who the caller is to it.

use super::declaration::{Call, Id, Key, Payload};
use super::views::thinking_fields;
use crate::agent::inline_bytes;
use crate::clock;
use crate::domain::commands::SlashCommand;
use crate::domain::{Caller, Owns, Result};
use crate::settings::Settings;

params! {
    struct NoParams {}

    struct AnyParams {}
    ignores "*"

    struct AgentParams(session_key: Option<Key>) {}

    struct ModelsParams(session_key: Option<Key>) {}
    ignores "authProfileId provider includeDetails includeProviderCapabilities includeDefaultModels preparedOnly refresh view"

    struct CommandsParams(session_key: Option<Key>) {}
    ignores "provider scope includeArgs"
}

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Identity<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    emoji: &'a Option<String>,
}

/// It needs no scope, so it says nothing of any session.
pub fn bare_health<'a>(settings: &'a Settings, caller: &Caller) -> impl Payload + use<'a> {
    object! {
        ok: true,
        ts: clock::now_ms(),
        duration_ms: 0,
        default_agent_id: &settings.agents.default_for(&caller.groups).id,
        channels: object! {},
        channel_order: [(); 0],
        channel_labels: object! {},
    }
}

pub async fn health(call: Call<'_>, _: AnyParams) -> Result<impl Payload> {
    let agents = call
        .settings
        .agents_for(call.caller)
        .into_iter()
        .enumerate();
    let agents = agents.map(|(index, it)| object! { agent_id: &it.id, is_default: index == 0 });
    Ok(object! { agents: Vec::from_iter(agents), ..bare_health(call.settings, call.caller) })
}

/// `hello-ok` cannot say this: OpenClaw's clients check it against a closed schema.
pub async fn identity(Call { caller, .. }: Call<'_>, _: NoParams) -> Result<impl Payload> {
    Ok(object! {
        id: if caller.owns == Owns::None { &caller.name } else { &caller.owner },
        name: &caller.name,
        tenant: caller.tenant.as_str(),
        owns: caller.owns,
        ?cross_tenant: caller.may_cross_tenants.then_some(true),
    })
}

pub async fn agents(call: Call<'_>, _: NoParams) -> Result<impl Payload> {
    let agents = &call.settings.agents;
    let listed = call
        .settings
        .agents_for(call.caller)
        .into_iter()
        .map(|agent| {
            let chain = agents.chain_of(agent, &call.caller.groups);
            let fallbacks = Vec::from_iter(chain.iter().skip(1).map(|model| model.reference()));
            object! {
                id: &agent.id,
                identity: Identity { name: &agent.name, emoji: &agent.emoji },
                model: object! { primary: agents.first_of(chain).reference(), fallbacks },
                ?name: agent.name.as_ref(),
                ?thinking_default: agent.thinking,
            }
        });
    Ok(object! {
        default_id: &agents.default_for(&call.caller.groups).id,
        main_key: call.settings.config.main_key(),
        scope: "per-sender",
        agents: Vec::from_iter(listed),
    })
}

pub async fn agent_identity(call: Call<'_>, params: AgentParams) -> Result<impl Payload> {
    let agent = match call.optional_key(&params)? {
        Some(key) => call
            .settings
            .agent_for(call.caller, Some(&call.settings.agents.of(&key).id))?,
        None => call
            .settings
            .agent_for(call.caller, params.agent_id.as_deref())?,
    };
    let name = agent.name.as_deref().unwrap_or("Assistant");
    Ok(object! { agent_id: &agent.id, name, ?emoji: agent.emoji.as_ref() })
}

pub async fn models(call: Call<'_>, params: ModelsParams) -> Result<impl Payload> {
    let agent = call
        .settings
        .agent_for(call.caller, params.agent_id.as_deref())?;
    let agents = &call.settings.agents;
    let primary = agents.first_of(agents.chain_of(agent, &call.caller.groups));
    primary.prepare_listing().await;
    let listed = call
        .settings
        .models_for(call.caller)
        .into_iter()
        .map(|model| {
            object! {
                id: model.id.clone(),
                name: model.name.clone(),
                provider: model.provider.clone(),
                context_window: model.context_window(),
                text_file_bytes: inline_bytes(model.context_window()),
                reasoning: model.reasons(),
                input: if model.takes_images() { vec!["text", "image"] } else { vec!["text"] },
                ..thinking_fields(agent, &model)
            }
        });
    Ok(object! { models: Vec::from_iter(listed) })
}

pub async fn commands(call: Call<'_>, params: CommandsParams) -> Result<impl Payload> {
    call.settings
        .agent_for(call.caller, params.agent_id.as_deref())?;
    let commands = SlashCommand::ALL.iter().map(|command| {
        object! {
            name: command.name(),
            text_aliases: [format!("/{}", command.name())],
            description: command.description(),
            source: "native",
            scope: "text",
            accepts_args: command.takes_text(),
        }
    });
    Ok(object! { commands: Vec::from_iter(commands) })
}

/// No agent here asks structured questions. The Control UI retries this until it gets an answer.
pub async fn questions(_: Call<'_>, _: NoParams) -> Result<impl Payload> {
    Ok(object! { questions: [(); 0] })
}
