//! The client's tools, beside the agent's own.

use super::*;
use crate::tools::{calling, exec, offered, results_in};

fn result(id: &str, text: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": text})
}

#[tokio::test]
async fn the_client_makes_its_calls_and_the_agent_its_own() {
    let gateway = cluster().await;
    for ask in [
        Ask::new([]),
        Ask::new([]).with("user", unique("u")),
        Ask::new([]).header(SESSION, &unique("s")),
    ] {
        let calls = [
            ("weather", json!({"city": "Oslo"})),
            ("session_status", json!({})),
            ("weather", json!({"city": "Rome"})),
        ];
        let script = Script::new([
            calling(&[("session_status", json!({}))]),
            calling(&calls),
            Answer::text("done"),
        ]);
        let ask = ask
            .saying([user(&script.cue)])
            .with("tools", weather_tool());
        let first = ask.completion(gateway).await;
        assert_has!(&first, {"usage": {"total_tokens": 28}, "choices": [{"finish_reason": "tool_calls", "message": {"tool_calls": [
            {"id": "c0", "type": "function", "function": {"name": "weather", "arguments": r#"{"city":"Oslo"}"#}}, {"id": "c2"},
        ]}}]});
        let request = script.request(0).await;
        assert!(
            ["weather", "read"]
                .iter()
                .all(|it| offered(&request).contains(it))
                && !offered(&request).contains(&"message")
        );

        let called = first["choices"][0]["message"].clone();
        let next = ask.saying([
            user(&script.cue),
            called,
            result("c2", "warm"),
            result("c0", "cold"),
        ]);
        assert_eq!(next.answer(gateway).await, "done");
        let results = results_in(&script.request(2).await);
        assert!(
            results.len() == 4
                && results[1] == "cold"
                && results[2].contains("gpt/m")
                && results[3] == "warm",
            "{results:?}"
        );
        // The session has moved on, so this one starts from the client's history.
        assert_eq!(next.answer(gateway).await, "done");
        assert_eq!(results_in(&script.request(3).await), ["cold", "warm"]);
    }
}

#[tokio::test]
async fn a_demanded_call_is_made_or_the_request_fails() {
    let (gateway, script) = (
        cluster().await,
        Script::new([calling(&[("weather", json!({}))]), Answer::text("no")]),
    );
    let ask = Ask::of(&script)
        .with("tools", weather_tool())
        .with("parallel_tool_calls", false);
    let named = json!({"type": "function", "function": {"name": "weather"}});
    ask.clone()
        .with("tool_choice", named.clone())
        .completion(gateway)
        .await;
    let request = script.request(0).await;
    assert_has!(&request.body, {"tool_choice": named, "parallel_tool_calls": false});
    assert_eq!(offered(&request), ["weather"]);
    ask.with("tool_choice", "required")
        .is_refused(gateway, 502, "tool_choice")
        .await;
}

#[tokio::test]
async fn only_a_stream_has_what_the_model_says_before_the_agents_calls() {
    let looking = Answer::stream()
        .delta("Looking.")
        .call("c", "session_status", "{}")
        .finish();
    let (gateway, script) = (
        cluster().await,
        Script::new([
            looking.clone(),
            Answer::hanging(),
            looking,
            Answer::text("done"),
        ]),
    );
    let ask = Ask::of(&script).header(KEY, &unique("key"));
    let mut events = ask.stream(gateway.any_pod()).await;
    events.shows("Looking.\n\npartial").await;
    let repeat = ask.stream(gateway.any_pod()).await;
    script.release();
    for events in [events, repeat] {
        assert_eq!(events.end().await.0, "Looking.\n\npartial rest");
    }
    assert_eq!(Ask::of(&script).answer(gateway).await, "done");
}

#[tokio::test]
async fn a_call_waits_for_approval_only_in_a_named_session() {
    let gateway = cluster().await;
    let script = Script::new([calling(&[exec("echo ran")]), Answer::text("done")]);
    assert_eq!(Ask::of(&script).answer(gateway).await, "done");
    assert!(results_in(&script.request(1).await)[0].contains("needs the user's approval"));

    let script = Script::new([calling(&[exec("echo ran"), ("weather", json!({}))])]);
    let (key, [ann]) = (new_session(), gateway.clients_with(["ann"]).await);
    let ask = Ask::of(&script)
        .header(SESSION, &key)
        .with("tools", weather_tool());
    let deny = async {
        let asked = ann
            .event(
                "exec.approval.requested",
                json!({"request": {"sessionKey": key}}),
            )
            .await;
        ann.call(
            "exec.approval.resolve",
            json!({"id": asked["id"], "decision": "deny"}),
        )
        .await;
    };
    let (completion, ()) = tokio::join!(ask.completion(gateway), deny);
    assert_has!(completion, {"choices": [{"finish_reason": "tool_calls", "message": {"tool_calls": [{"id": "c1"}]}}]});
    assert_eq!(script.requests().len(), 1);
}
