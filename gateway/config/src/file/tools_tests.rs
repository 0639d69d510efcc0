use serde_json::{Value, json};

use crate::from_json;

fn load(tree: &Value) -> Result<String, String> {
    let loaded = from_json(tree, &|_| None).map_err(|error| error.to_string())?;
    Ok(loaded.warnings.join("\n"))
}

#[test]
fn what_could_widen_access_is_an_error() {
    let exec = json!({"alsoAllow": ["exec"]});
    let host = json!({"address": "h", "user": "u", "identityFile": "k", "hostKey": "SHA256:abc"});
    let cases = json!([
        [{"tools": {"denny": ["read"]}}, "did you mean deny?"],
        [{"tool": {"deny": ["read"]}}, "did you mean tools?"],
        [{"tools": {"deny": "read"}}, "must be a list"],
        [{"tools": {"byChannel": {"web": {}}}}, "tools.byChannel.web"],
        [{"agents": {"list": [{"id": "a", "tools": {"alow": []}}]}}, "did you mean allow?"],
        [{"agents": {"defaults": {"tools": {"deny": ["*"]}}}}, "agents.defaults.tools"],
        [{"mcp": {"servers": {"a": {"command": "a", "tenant": []}}}}, "did you mean tenants?"],
        [{"tools": {"alsoAllow": ["exec"], "exec": {"safeBins": ["cut"]}}}, "tools.exec.safeBins"],
        [{"tools": {"exec": {"mode": "ask", "ask": "always"}}}, "tools.exec.mode: replaces security and ask"],
        [{"tools": {"exec": {"mode": "full", "security": "deny"}}}, "disagrees"],
        [{"tools": {"exec": {"mode": "full", "ask": "on-miss"}}}, "disagrees"],
        [{"tools": {"exec": {"ask": "sometimes"}}}, "tools.exec.ask"],
        [{"tools": {"exec": {"allowlist": [{"pattern": "git", "argPattern": "("}]}}}, "argPattern is not usable"],
        [{"tools": {"exec": {"allowlist": [{"pattern": "git", "argPatern": "^log"}]}}}, "argPatern"],
        [{"tools": exec, "agents": {"entries": {"a": {"tools": {"exec": {"ask": "always"}}}}}}, "a.tools.exec.ask"],
        [{"tools": exec, "agents": {"defaults": {"sandbox": {"mode": "all", "workspaceAccess": "ro"}}}}, "sandbox.workspaceAccess"],
        [{"agents": {"defaults": {"sandbox": {"mode": "some"}}}}, "sandbox.mode"],
        [{"tools": {"egress": {"credentials": [{"url": "a.test", "headers": {}}]}}}, "an http:// or https:// URL"],
        [{"tools": {"egress": {"credentials": [{"url": "https://a.test", "headers": {"a b": "c"}}]}}}, "names of headers"],
        [{"tools": {"toolsBySender": {"*": {"deny": ["message"]}}}}, "leave message unrestricted"],
        [{"tools": {"toolsBySender": {"*": {"deny": ["a__x"]}}}, "mcp": {"servers": {"a": {"command": "a"}}}}, "a__*"],
        [{"tools": {"exec": {"hosts": {"h": host}}}}, "hostKey: must be a public key"],
        [{"tools": {"allow": ["web_fetch"], "web": {"fetch": {"enabeld": false}}}}, "leave web_fetch unrestricted"],
        [{"tools": {"allow": ["web_fetch"], "web": {"fetch": {"useTrustedEnvProxy": true}}}}, "useTrustedEnvProxy"],
        [{"tools": {"allow": ["web_fetch"], "web": {"fetch": {"ssrfPolicy": {"blockedHostnames": ["a.test"]}}}}}, "ssrfPolicy"],
        [{"agents": {"entries": {"a": {"tools": {"allow": ["web_fetch"], "web": {"fetch": {"enabled": false}}}}}}}, "a.tools.web.fetch.enabled"],
        [{"tools": {"egress": {"allow": ["a.test", "https://b.test/"]}}}, "not a URL"],
        [{"tools": {"egress": {"allow": ["*"]}}}, "tools.egress.allow"],
        [{"tools": {"egress": {"allow": ["10.1"]}}}, "tools.egress.allow"],
        [{"tools": {"egress": {"allow": ["a.test:0"]}}}, "tools.egress.allow"],
        [{"tools": {"egress": {"allow": ["a.test, b.test"]}}}, "tools.egress.allow"],
        [{"mcp": {"servers": {"a": {"command": "a", "Ask": "always"}}}}, "did you mean ask?"],
        [{"mcp": {"servers": {"a": {"command": "a", "auth": "oauth"}}}}, "needs a url"],
        [{"mcp": {"servers": {"a": {"url": "https://a.test", "auth": "oauth"}}}}, "needs gateway.publicOrigin"],
        [{"mcp": {"servers": {"a": {"url": "https://a.test", "oauth": {"scope": "a"}}}}}, "needs auth: oauth"],
        [{"mcp": {"servers": {"a": {"url": "https://a.test", "auth": "oauth", "headers": {"authorization": "a"}}}}}, "remove the Authorization"],
        [{"mcp": {"servers": {"a": {"url": "https://a.test", "auth": "oauth", "oauth": {"clientId": "a", "clientSecret": "b"}}}}}, "needs oauth.issuer"],
        [{"mcp": {"servers": {"a": {}}}}, "either command or url"],
        [{"mcp": {"servers": {"a b": {"command": "a"}, "a.b": {"command": "a"}}}}, "also start with a-b__"],
    ]);
    for case in cases.as_array().unwrap() {
        let error = load(&case[0]).expect_err(&case.to_string());
        assert!(error.contains(case[1].as_str().unwrap()), "{error}");
    }
}

#[test]
fn what_holds_nothing_back_is_a_warning() {
    let guarded = json!({"tools": {"exec": {"ask": "always"}}});
    let cases = json!([
        [{"tools": {"exec": {"mode": "full", "security": "full", "ask": "off", "host": "gateway"}}}, "tools.exec.host"],
        [{"tools": {"exec": {"safeBins": ["cut"]}}}, "are ignored: tools.exec.safeBins"],
        [{"tools": {"alsoAllow": ["exec"], "exec": {"host": "gateway"}}}, "tools.exec.host"],
        [{"agents": {"entries": {"a": guarded, "b": {"tools": {"allow": ["exec"]}}}}}, "a.tools.exec.ask"],
        [{"tools": {"web": {"search": {}}, "toolsBySender": {"*": {"deny": ["exec"]}}}}, "tools.web"],
        [{"tools": {"deny": ["raed", "exec"]}}, "tools.deny: no tool here matches [\"raed\"]"],
        [{"tools": {"byProvider": {"antropic": {"deny": ["*"]}}}}, "no such provider"],
        [{"mcp": {"servers": {"a": {"url": "${UNSET}", "transport": "sse"}}}}, "the server is not used"],
        [{"mcp": {"servers": {"a": {"command": "a", "headers": {"x": "y"}}}}}, "a.headers: is ignored beside command"],
        [{"mcp": {"servers": {"a": {"url": "http://a.test", "env": {"X": "y"}}}}}, "a.env: is ignored beside url"],
        [{"tools": {"web": {"fetch": {"enabled": true}}}}, "add web_fetch to tools.alsoAllow"],
        [{"tools": {"web": {"fetch": {"useTrustedEnvProxy": true}}}}, "ignored: tools.web.fetch.useTrustedEnvProxy"],
        [{"tools": {"allow": ["group:web"], "toolsBySender": {"*": {"deny": ["exec"]}}, "web": {"fetch": {"cacheTtlMinutes": 15, "ssrfPolicy": {"allowRfc2544BenchmarkRange": true}}}}}, "tools.web.fetch.cacheTtlMinutes"],
        [{"hooks": {"enabled": true, "mappings": [{}]}}, "are ignored: hooks.mappings"],
    ]);
    for case in cases.as_array().unwrap() {
        let warnings = load(&case[0]).unwrap();
        assert!(warnings.contains(case[1].as_str().unwrap()), "{warnings}");
    }
}

fn server(settings: Value) -> crate::McpServer {
    let loaded = from_json(&json!({"mcp": {"servers": {"a": settings}}}), &|_| None);
    loaded.unwrap().config.mcp.servers["a"].clone()
}

#[test]
fn a_server_is_off_however_disabled_is_spelt() {
    for (spellings, enabled) in [
        (json!([true, "true", "Yes", "on", 1, "${OFF}"]), Some(false)),
        (json!([false, "false", "No", "off", null]), None),
    ] {
        for disabled in spellings.as_array().unwrap() {
            let server = server(json!({"command": "a", "disabled": disabled}));
            assert_eq!(server.enabled, enabled, "{disabled}");
        }
    }
}

#[test]
fn a_relative_command_starts_at_the_file_unless_it_has_a_folder_of_its_own() {
    let command = |settings| server(settings).command.unwrap();
    let beside_file = std::path::absolute("bin/a").unwrap();
    assert_eq!(
        command(json!({"command": "./bin/a"})),
        beside_file.to_str().unwrap()
    );
    assert_eq!(command(json!({"command": "./a", "cwd": "/srv"})), "./a");
    assert_eq!(command(json!({"command": "npx"})), "npx");
}
