//! Which tools can be configured, and which a session has. Neither method reaches an MCP server.

use claw_config::{CoreTool, ToolProfile};
use serde::Deserialize;
use serde_json::{Value, json};

use super::params::{Id, Key};
use super::{Answer, Call, ok};
use crate::run::session_not_found;
use crate::store::Session;
use crate::tools::{CHANNEL, Discovery, Report, Tool, User, about};
use crate::transcript::headline;

const SUMMARY_CHARS: usize = 200;
const PROFILES: [(ToolProfile, &str); 4] = [
    (ToolProfile::Minimal, "Minimal"),
    (ToolProfile::Coding, "Coding"),
    (ToolProfile::Messaging, "Messaging"),
    (ToolProfile::Full, "Full"),
];
/// Each id is also a `group:` of the policy.
const CORE_GROUPS: [(&str, &str, &[CoreTool]); 4] = [
    ("fs", "Files", &[CoreTool::Read]),
    ("runtime", "Runtime", &[CoreTool::Exec, CoreTool::Process]),
    ("sessions", "Sessions", &[CoreTool::SessionStatus]),
    ("messaging", "Messaging", &[CoreTool::Message]),
];
const SOURCES: [(&str, &str); 3] = [
    ("core", "Built-in tools"),
    ("channel", "Channel tools"),
    ("mcp", "MCP server tools"),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CatalogParams {
    agent_id: Option<Id>,
    include_plugins: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EffectiveParams {
    agent_id: Option<Id>,
    session_key: Key,
    /// Answers for a session that is not stored yet, as it would be with `model`.
    allow_missing: Option<bool>,
    model: Option<Id>,
}

pub async fn catalog(call: Call<'_>) -> Answer {
    let params: CatalogParams = call.params("")?;
    let agent = call.api.agent(params.agent_id.as_deref())?;
    let mut groups = Vec::from(CORE_GROUPS.map(|(id, label, tools)| {
        let tools: Vec<_> = tools.iter().copied().map(core_entry).collect();
        json!({"id": id, "label": label, "source": "core", "tools": tools})
    }));
    if params.include_plugins != Some(false) {
        let tools = &call.runner.agents.tools;
        let servers = tools.discovered(&call.caller.tenant).await?;
        groups.extend(servers.iter().map(plugin_group));
    }
    let profiles = PROFILES.map(|(id, label)| json!({"id": id, "label": label}));
    ok(json!({"agentId": agent.id, "profiles": profiles, "groups": groups}))
}

pub async fn effective(call: Call<'_>) -> Answer {
    let params: EffectiveParams = call.params("")?;
    let key = call.key(&params.session_key, &params.agent_id)?;
    let session = match call.runner.store.session(&key).await? {
        Some(session) => session,
        None if params.allow_missing == Some(true) => {
            Session::unstored(key.clone(), params.model.map(String::from))
        }
        None => return Err(session_not_found().into()),
    };
    let agents = &call.runner.agents;
    let user = User {
        agent: agents.of(&key),
        model: agents.model_of(&session),
        session,
    };
    let (toolset, servers) = agents.tools.effective(user).await?;

    let entries = toolset.tools.iter();
    let entries: Vec<_> = entries
        .map(|(id, tool)| effective_entry(id, tool))
        .collect();
    let groups = SOURCES.into_iter().filter_map(|(source, label)| {
        let tools: Vec<_> = entries.iter().filter(|it| it["source"] == source).collect();
        let group = json!({"id": source, "label": label, "source": source, "tools": tools});
        (!tools.is_empty()).then_some(group)
    });
    let mut result = json!({
        "agentId": toolset.user.agent.id,
        "profile": toolset.profile,
        "groups": groups.collect::<Value>(),
    });
    let notices: Vec<_> = servers.iter().filter_map(notice).collect();
    if !notices.is_empty() {
        result["notices"] = notices.into();
    }
    ok(result)
}

fn core_entry(tool: CoreTool) -> Value {
    let about = about(tool);
    // `exec` can run nowhere until more is set, and `process` comes only with it.
    let by_default = match tool {
        CoreTool::Exec | CoreTool::Process => &[],
        _ => tool.profiles(),
    };
    json!({
        "id": tool.name(),
        "label": about.label,
        "description": about.description,
        "source": "core",
        "defaultProfiles": by_default,
    })
}

fn plugin_group((server, discovery): &Report<'_>) -> Value {
    let tools = discovery.tools().into_iter().map(|tool| {
        json!({
            "id": tool.name,
            "label": tool.label,
            "description": headline(&tool.description, SUMMARY_CHARS),
            "source": "plugin",
            "pluginId": server,
            "defaultProfiles": [ToolProfile::Coding, ToolProfile::Messaging, ToolProfile::Full],
        })
    });
    json!({
        "id": format!("plugin:{server}"),
        "label": server,
        "source": "plugin",
        "pluginId": server,
        "tools": tools.collect::<Value>(),
    })
}

fn effective_entry(id: &str, tool: &Tool<'_>) -> Value {
    let mut entry = match tool {
        Tool::Core(core @ CoreTool::Message) => {
            json!({"label": about(*core).label, "source": "channel", "channelId": CHANNEL})
        }
        Tool::Core(core) => json!({"label": about(*core).label, "source": "core"}),
        Tool::Mcp(server, tool) => {
            json!({"label": tool.label, "source": "mcp", "mcpServer": server.name, "mcpToolName": tool.own_name})
        }
    };
    entry["id"] = id.into();
    entry["description"] = headline(tool.description(), SUMMARY_CHARS).into();
    entry["rawDescription"] = tool.description().into();
    entry
}

fn notice((server, discovery): &Report<'_>) -> Option<Value> {
    let (id, state) = match discovery {
        Discovery::Listed(_) => return None,
        Discovery::NotYet => ("mcp-not-yet-connected", "has not been reached yet"),
        Discovery::Stale => ("mcp-stale-catalog", "has new settings"),
    };
    let message = format!("The MCP server {server:?} {state}. The next run looks for its tools.");
    Some(json!({"id": id, "severity": "info", "message": message, "servers": [server]}))
}
