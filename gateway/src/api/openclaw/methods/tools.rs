//! Which tools can be configured, and which a session has. Neither method reaches an MCP server.

use claw_config::{CoreTool, ToolProfile};

use super::declaration::{Call, Either, Id, Key, Payload};
use crate::domain::{Error, Result, Session};
use crate::tools::{CHANNEL, Discovery, Report, Tool, about};
use crate::transcript::headline;

const SUMMARY_CHARS: usize = 200;
const PROFILES: [(ToolProfile, &str); 4] = [
    (ToolProfile::Minimal, "Minimal"),
    (ToolProfile::Coding, "Coding"),
    (ToolProfile::Messaging, "Messaging"),
    (ToolProfile::Full, "Full"),
];
/// Each id is also a `group:` of the policy.
const CORE_GROUPS: [(&str, &str, &[CoreTool]); 6] = [
    (
        "fs",
        "Files",
        &[
            CoreTool::Read,
            CoreTool::Write,
            CoreTool::Edit,
            CoreTool::FindFiles,
            CoreTool::DeleteFile,
        ],
    ),
    (
        "memory",
        "Memory",
        &[CoreTool::MemorySearch, CoreTool::MemoryGet],
    ),
    ("runtime", "Runtime", &[CoreTool::Exec, CoreTool::Process]),
    ("web", "Web", &[CoreTool::WebFetch]),
    ("sessions", "Sessions", &[CoreTool::SessionStatus]),
    ("messaging", "Messaging", &[CoreTool::Message]),
];
const SOURCES: [(&str, &str); 3] = [
    ("core", "Built-in tools"),
    ("channel", "Channel tools"),
    ("mcp", "MCP server tools"),
];

params! {
    struct CatalogParams {
        agent_id: Option<Id>,
        include_plugins: Option<bool>,
    }

    struct EffectiveParams(session_key: Key) {
        /// Answers for a session that is not stored yet, as it would be with `model`.
        allow_missing: Option<bool>,
        model: Option<Id>,
    }
}

pub async fn catalog(call: Call<'_>, params: CatalogParams) -> Result<impl Payload> {
    let agent = call
        .settings
        .agent_for(call.caller, params.agent_id.as_deref())?;
    let mut groups = Vec::from(CORE_GROUPS.map(|(id, label, tools)| {
        let tools = Vec::from_iter(tools.iter().copied().map(core_entry));
        Either::Left(object! { id, label, source: "core", tools })
    }));
    if params.include_plugins != Some(false) {
        let servers = call.service.mcp_tools(call.caller, call.settings).await?;
        groups.extend(servers.into_iter().map(plugin_group).map(Either::Right));
    }
    let profiles = Vec::from(PROFILES.map(|(id, label)| object! { id, label }));
    Ok(object! { agent_id: &agent.id, profiles, groups })
}

pub async fn effective(call: Call<'_>, params: EffectiveParams) -> Result<impl Payload> {
    let (service, key) = (call.service, call.key(&params)?);
    let unstored = || Session::unstored(key.clone(), params.model.map(String::from));
    let session = match service.session(call.caller, &key).await? {
        None if params.allow_missing == Some(true) => unstored(),
        stored => stored.ok_or(Error::SessionNotFound)?,
    };
    let (toolset, servers) = service.tools(call.caller, call.settings, session).await?;
    let groups = SOURCES.into_iter().filter_map(|(source, label)| {
        let tools = toolset.tools.iter().filter(|it| source_of(it.1) == source);
        let tools = Vec::from_iter(tools.map(|(id, tool)| effective_entry(id, tool)));
        (!tools.is_empty()).then(|| object! { id: source, label, source, tools })
    });
    let notices = Vec::from_iter(servers.into_iter().filter_map(notice));
    Ok(object! {
        agent_id: &toolset.context.agent.id,
        profile: toolset.profile,
        groups: Vec::from_iter(groups),
        ?notices: Some(notices).filter(|notices| !notices.is_empty()),
    })
}

fn core_entry(tool: CoreTool) -> impl Payload {
    // `exec` can run nowhere until more is set, and `process` comes only with it. `web_fetch` needs a rule.
    let needs_settings = matches!(
        tool,
        CoreTool::Exec | CoreTool::Process | CoreTool::WebFetch
    );
    object! {
        id: tool.name(),
        label: about(tool).label,
        description: about(tool).description,
        source: "core",
        default_profiles: if needs_settings { &[] } else { tool.profiles() },
    }
}

fn plugin_group((server, discovery): Report<'_>) -> impl Payload {
    let tools = Vec::from_iter(discovery.tools().into_iter().map(|tool| {
        object! {
            id: tool.name.clone(),
            label: tool.label.clone(),
            description: headline(&tool.description, SUMMARY_CHARS),
            source: "plugin",
            plugin_id: server,
            default_profiles: vec![ToolProfile::Coding, ToolProfile::Messaging, ToolProfile::Full],
        }
    }));
    let id = format!("plugin:{server}");
    object! { id, label: server, source: "plugin", plugin_id: server, tools }
}

fn source_of(tool: &Tool<'_>) -> &'static str {
    match tool {
        Tool::Core(CoreTool::Message) => "channel",
        Tool::Core(_) => "core",
        Tool::Mcp(..) => "mcp",
    }
}

fn effective_entry(id: &str, tool: &Tool<'_>) -> impl Payload + use<> {
    let (label, mcp) = match tool {
        Tool::Core(core) => (about(*core).label, None),
        Tool::Mcp(server, tool) => (&*tool.label, Some((server, tool))),
    };
    object! {
        id: id.to_owned(),
        label: label.to_owned(),
        source: source_of(tool),
        description: headline(tool.description(), SUMMARY_CHARS),
        raw_description: tool.description().to_owned(),
        ?channel_id: matches!(tool, Tool::Core(CoreTool::Message)).then_some(CHANNEL),
        ?mcp_server: mcp.map(|(server, _)| server.name.clone()),
        ?mcp_tool_name: mcp.map(|(_, tool)| tool.own_name.clone()),
    }
}

fn notice((server, discovery): Report<'_>) -> Option<impl Payload> {
    let (id, state) = match discovery {
        Discovery::Listed(_) => return None,
        Discovery::NotYet => ("mcp-not-yet-connected", "has not been reached yet"),
        Discovery::Stale => ("mcp-stale-catalog", "has new settings"),
    };
    let message = format!("The MCP server {server:?} {state}. The next run looks for its tools.");
    Some(object! { id, severity: "info", message, servers: [server] })
}
