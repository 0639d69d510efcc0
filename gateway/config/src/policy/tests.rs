use serde_json::{Value, json};

use super::*;

/// What the model `acme/big` gets, where an MCP server `docs` has the tools `get` and `put`.
fn permitted(global: &Value, agent: &Value) -> String {
    let [global, agent] = [global, agent].map(|it| serde_json::from_value(it.clone()).unwrap());
    let policy = ToolPolicy::new(&global, &agent, "acme/big");
    let core = CoreTool::ALL.iter().filter(|&&tool| match tool {
        CoreTool::Exec => policy.permits_local_exec(),
        _ => policy.permits(tool),
    });
    let mut mcp = vec!["docs__get", "docs__put"];
    mcp.retain(|name| policy.permits_mcp_tool(&[name]));
    assert_eq!(policy.permits_mcp_server("docs__"), !mcp.is_empty());
    let names: Vec<_> = core.map(|tool| tool.name()).chain(mcp).collect();
    names.join(" ")
}

#[test]
fn profiles_lists_groups_and_wildcards() {
    let all = "automations delete_file edit find_files memory_get memory_search message process read session_status write docs__get docs__put";
    let cases = json!([
        [{}, all],
        [{"profile": "full"}, all],
        [{"allow": ["*"]}, all],
        [{"profile": "minimal"}, "session_status"],
        [{"profile": "coding"}, "automations delete_file edit find_files memory_get memory_search process read session_status write docs__get docs__put"],
        [{"profile": "messaging"}, "message session_status docs__get docs__put"],
        [{"profile": "minimal", "alsoAllow": [" Exec "]}, "exec session_status"],
        [{"profile": "minimal", "alsoAllow": ["bundle-mcp"]}, "session_status docs__get docs__put"],
        [{"profile": "minimal", "allow": ["read"]}, ""],
        [{"allow": ["group:runtime", "DOCS__g*"]}, "exec process docs__get"],
        [{"allow": ["read"], "alsoAllow": ["docs__put"]}, "read docs__put"],
        [{"allow": ["exec", "read"], "deny": ["bash"]}, "read"],
        [{"alsoAllow": ["exec"], "deny": ["*"]}, ""],
        [{"deny": ["group:openclaw", "d*__*t", "docs__*"]}, "delete_file edit find_files process read write"],
        [{"alsoAllow": ["*", " Group:OpenClaw"]}, all],
        [{"allow": ["group:fs"], "deny": ["read", "write"]}, "edit"],
        [{"allow": ["group:memory"]}, "memory_get memory_search"],
        [{"allow": ["group:web"]}, "web_fetch"],
        [{"profile": "minimal", "alsoAllow": ["web_*"]}, "session_status web_fetch"],
        [{"profile": "messaging", "allow": ["web_fetch"]}, ""],
        [{"allow": ["web_fetch"], "deny": ["group:openclaw"]}, ""],
        [{"deny": ["*s*s*", "*put"]}, "automations delete_file edit find_files memory_get memory_search read write docs__get"],
    ]);
    for case in cases.as_array().unwrap() {
        assert_eq!(permitted(&case[0], &json!({})), case[1], "{case}");
    }
}

#[test]
fn an_agent_replaces_the_profile_and_every_other_rule_only_narrows() {
    let minimal = json!({"profile": "minimal"});
    let with_exec = json!({"profile": "minimal", "alsoAllow": ["exec"]});
    let cases = json!([
        [minimal, {"profile": "coding", "deny": ["docs*"]}, "automations delete_file edit find_files memory_get memory_search process read session_status write"],
        [minimal, {"alsoAllow": ["exec"]}, "exec session_status"],
        [with_exec, {}, "exec session_status"],
        [with_exec, {"alsoAllow": []}, "session_status"],
        [{"deny": ["exec"]}, with_exec, "session_status"],
        [{"allow": ["read"]}, {"allow": ["read", "exec"]}, "read"],
        [{"byProvider": {"ACME": minimal, "other": {"deny": ["*"]}}}, {}, "session_status"],
        [{"byProvider": {"acme": minimal, "acme/big": with_exec}}, {}, "exec session_status"],
        [with_exec, {"byProvider": {"acme/big": {"deny": ["exec"]}}}, "session_status"],
        [with_exec, {"byProvider": {"acme/small": {"deny": ["exec"]}}}, "exec session_status"],
        [minimal, {"byChannel": {"webchat": {"profile": "full"}}}, "session_status"],
        [{"byChannel": {"webchat": {"deny": ["exec"]}}}, with_exec, "session_status"],
    ]);
    for case in cases.as_array().unwrap() {
        assert_eq!(permitted(&case[0], &case[1]), case[2], "{case}");
    }
}
