//! MCP tools with schemas that providers refuse, and results with structured content.

use claw_tests::model::Server;

use super::mcp::with_servers;
use super::mcp_server::Mock;
use super::*;

fn tool(name: &str, properties: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

/// The arguments that the server got, which it returns after a summary.
fn received(result: Result<String, String>) -> Value {
    serde_json::from_str(result.unwrap().strip_prefix("A summary.\n").unwrap()).unwrap()
}

/// The stand-ins fail the test over any schema that the real provider would refuse.
#[tokio::test]
async fn broken_schemas_are_mended_and_their_tools_stay_usable() {
    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}, "tags": {"type": "array"}}});
    let mock = Mock::offering(json!([
        tool("arrays", json!({
            "bare": {"type": "array"}, "nested": {"type": "array", "items": {"type": ["array", "null"]}},
            "either": {"anyOf": [{"type": "array"}, {"type": "null"}]}, "pair": {"type": "array", "items": [{"type": "string"}, true]},
        })),
        tool("names", json!({"filter[id]": {"type": "integer"}, "filter_id_": {}, "$top": {"type": "object", "properties": {"2nd-x": {"const": 1}}}})),
        tool("types", json!({"a": {"type": "int", "required": true}, "b": "string", "c": true, "d": {"type": "any", "description": null}})),
        {"name": "refs", "inputSchema": {"$ref": "#/$defs/node", "$defs": {"node": node}, "additionalProperties": false}},
        {"name": "choice", "inputSchema": {"oneOf": [{"properties": {"kind": {"const": "a"}}}, {"properties": {"kind": {"const": "b"}, "x": {"$ref": "#/gone"}}}]}},
        {"name": "lacking"},
        {"name": "wrong", "inputSchema": "none"},
    ]));
    let mut config = with_servers([("s", mock.settings())]);
    config["models"]["providers"]["gpt"]["models"] =
        json!([{"id": "m"}, {"id": "gemini-3-pro"}, {"id": "gpt-5.6", "api": "openai-responses"}]);
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [client] = gateway.clients().await;
    for model in ["gpt/m", "gpt/gemini-3-pro", "gpt/gpt-5.6", "claude/m"] {
        let key = new_session();
        client
            .call("sessions.patch", json!({"key": key, "model": model}))
            .await;
        let request = client.turn(&key, "hi").await.request(0).await;
        let position = offered(&request)
            .iter()
            .position(|name| *name == "s__names");
        assert_eq!((offered(&request).len(), position), (7, Some(3)), "{model}");
        let names = request.body["tools"][3].to_string();
        let renamed = names
            .split('"')
            .find(|name| name.starts_with("filter_id__"))
            .unwrap();
        let second = if model.contains("gemini") {
            "_2nd_x"
        } else {
            "2nd-x"
        };
        let calls = [
            ("s__arrays", json!({"bare": [1, "a"], "either": "[2]"})),
            (
                "s__names",
                json!({renamed: "7", "filter_id_": "8", "_top": {second: 1}}),
            ),
        ];
        let [arrays, names] = results(&client, &key, calls).await;
        assert_eq!(received(arrays), json!({"bare": [1, "a"], "either": [2]}));
        assert_eq!(
            received(names),
            json!({"filter[id]": 7, "filter_id_": "8", "$top": {"2nd-x": 1}})
        );
    }
}

#[tokio::test]
async fn a_schema_that_is_still_refused_costs_at_most_its_own_tool() {
    let mock = Mock::offering(json!([
        tool("fine", json!({})),
        tool(
            "fussy",
            json!({"a": {"type": "string", "pattern": "(?=a)"}})
        ),
        tool("hopeless", json!({"forbidden": {"type": "string"}})),
    ]));
    let server = Server::chat().refusing(|body| {
        let is_bad = |tool: &Value| ["pattern", "forbidden"].iter().any(|it| tool.to_string().contains(it));
        let position = items(&body["tools"]).iter().position(is_bad)?;
        Some((400, json!({"error": {"message": format!("tools.{position}.input_schema: JSON schema is invalid")}})))
    });
    let mut config = with_servers([("s", mock.settings())]);
    config["models"]["providers"]["gpt"]["baseUrl"] = server.url("/v1").into();
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [client] = gateway.clients().await;
    for _ in 0..2 {
        assert_eq!(
            offered(&client.turn("main", "hi").await.request(0).await),
            ["s__fine", "s__fussy"]
        );
    }
    assert_eq!(server.refusals(), 2);
}

#[tokio::test]
async fn structured_content_reaches_the_model_once() {
    let mock = Mock::offering(json!([tool("get", json!({}))]));
    let gateway = Plan::new(Shape::Single)
        .config(with_servers([("s", mock.settings())]))
        .start()
        .await;
    let [client] = gateway.clients().await;
    let calls = [
        ("s__get", json!({"rows": [42]})),
        ("s__get", json!({"result": "A summary."})),
    ];
    let [data, repeated] = results(&client, "main", calls).await;
    assert_eq!(received(data), json!({"rows": [42]}));
    assert_eq!(repeated.unwrap(), "A summary.");
}
