//! Which calls of an MCP server ask.

use super::*;
use crate::tools::mcp_server::Mock;

on_both!(own: a_servers_calls_ask_as_its_settings_say, a_call_that_is_nested_too_deep_is_refused_and_shown_as_text);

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

async fn a_call_that_is_nested_too_deep_is_refused_and_shown_as_text(plan: Plan) {
    let schema = json!({"type": "object", "properties": {"a": {"type": "array"}}});
    let mock = Mock::offering(json!([{"name": "add", "inputSchema": schema}]));
    let mut server = mock.settings();
    (server["ask"], server["tenants"]) = (json!("always"), json!(["*"]));
    let (gateway, _folder) = start(plan, json!({"mcp": {"servers": {"mock": server}}})).await;
    let [a] = gateway.clients_with(["solo"]).await;
    let nested = |depth| json!({"a": (1..depth).fold(json!(1), |inner, _| json!([inner]))});
    let calls = [
        ("mock__add", nested(64)),
        ("mock__add", nested(65)),
        ("mock__add", nested(126)),
        ("mock__add", json!({"a": nested(126)["a"].to_string()})),
        ("session_status", nested(65)),
    ];
    let run = start_calls(&a, "main", &calls).await;
    let request = requested(&a, &run, "c0").await;
    assert_eq!(pending(&a).await, std::slice::from_ref(&request));
    decide(&a, &request, "deny").await;
    assert_eq!(
        told(&a, &run).await[1..],
        ["Nothing was done: arguments can be nested at most 64 deep."; 4]
    );
    assert!(mock.noted("call").is_empty());
    let history = a.history("main").await;
    let shown = &history["messages"][1]["content"];
    assert_eq!(shown[0]["arguments"], nested(64));
    for index in [1, 2] {
        assert_eq!(
            shown[index]["arguments"],
            json!({"raw": calls[index].1.to_string()})
        );
    }
}
