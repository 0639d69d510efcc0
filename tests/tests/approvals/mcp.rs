//! Which calls of an MCP server ask.

use super::*;
use crate::tools::mcp_server::Mock;

on_both!(own: a_servers_calls_ask_as_its_settings_say);

async fn a_servers_calls_ask_as_its_settings_say(plan: Plan) {
    let tool = |name, hints| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": hints});
    let mock = Mock::offering(json!([
        tool("look", json!({"readOnlyHint": true})),
        tool("add", json!({})),
        tool("drop", json!({"destructiveHint": true})),
    ]));
    let cases = [
        ("unset", "drop"),
        ("off", ""),
        ("writes", "add drop"),
        ("always", "look add drop"),
    ];
    let mut config = json!({});
    for (ask, _) in cases {
        let mut server = mock.settings();
        server["tenants"] = json!(["*"]);
        if ask != "unset" {
            server["ask"] = ask.into();
        }
        config["mcp"]["servers"][ask] = server;
    }
    let (gateway, _folder) = start(plan, config).await;
    let [a, b] = gateway.clients_with(["solo"; 2]).await;
    for (server, asking) in cases {
        let names = ["look", "add", "drop"].map(|name| format!("{server}__{name}"));
        let calls = names
            .each_ref()
            .map(|name| (name.as_str(), json!({"word": name})));
        let made = mock.noted("call").len();
        let run = start_calls(&a, &new_session(), &calls).await;
        let asking = Vec::from_iter(
            asking
                .split_whitespace()
                .map(|name| format!("{server}__{name}")),
        );
        if !asking.is_empty() {
            a.event(REQUESTED, json!({"request": {"runId": run.id}}))
                .await;
            assert_eq!(mock.noted("call").len() - made, 3 - asking.len());
            let requests = pending(&b).await;
            assert_eq!(requests.len(), asking.len());
            for (request, name) in requests.iter().zip(&asking) {
                assert_has!(request["request"], {"tool": name, "command": format!(r#"{name} {{"word":"{name}"}}"#)});
                decide(&b, request, "allow-once").await;
            }
        }
        for (result, name) in told(&a, &run).await.iter().zip(&names) {
            assert!(result.starts_with(name), "{result}");
        }
        assert_eq!(mock.noted("call").len() - made, 3);
    }
}
