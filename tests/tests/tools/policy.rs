//! The prompt, the check at call time and `tools.effective` agree.

use super::*;

const DEFAULT_TOOLS: [&str; 10] = [
    "automations",
    "delete_file",
    "edit",
    "find_files",
    "memory_get",
    "memory_search",
    "message",
    "read",
    "session_status",
    "write",
];

#[tokio::test]
async fn a_session_has_what_its_agent_provider_and_tenant_permit() {
    let mut config = config();
    config["gateway"] = tenants(&["ann", "bob"]);
    config["agents"]["entries"] = json!({
        "main": {},
        "full": {"tools": {"profile": "full", "alsoAllow": []}},
        "mute": {"tools": {"byChannel": {"webchat": {"deny": ["*"]}}}},
    });
    config["tools"] = json!({
        "profile": "minimal",
        "alsoAllow": ["group:runtime"],
        "byProvider": {"claude": {"deny": ["exec"]}},
        "exec": {"tenants": ["ann"]},
    });
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [owner] = gateway.clients().await;
    let (ann, bob) = (
        connect_as(&gateway, "ann").await,
        connect_as(&gateway, "bob").await,
    );
    let with_exec = ["exec", "process", "session_status"];
    let cases: [(_, _, _, &[&str]); 6] = [
        (&owner, "main", "gpt/m", &with_exec),
        (&owner, "main", "claude/m", &["session_status"]),
        (&owner, "full", "gpt/m", &DEFAULT_TOOLS),
        (&owner, "mute", "gpt/m", &[]),
        (&ann, "main", "gpt/m", &with_exec),
        (&bob, "main", "gpt/m", &["session_status"]),
    ];
    for (client, agent, model, expected) in cases {
        let key = unique(&format!("agent:{agent}:test"));
        client
            .refused("tools.effective", json!({"sessionKey": key}))
            .await;
        let ahead = json!({"sessionKey": key, "allowMissing": true, "model": model});
        assert_eq!(
            listed(&client.call("tools.effective", ahead).await),
            expected
        );
        assert_has!(client.history(&key).await, {"sessionId": null});
        let patch = json!({"key": key, "model": model});
        client.call("sessions.patch", patch).await;
        assert_eq!(listed(&effective(client, &key).await), expected);
        let request = client.turn(&key, "hi").await.request(0).await;
        assert_eq!(offered(&request), expected);
        let [result] = results(client, &key, [exec("true")]).await;
        assert_eq!(result.is_ok(), expected.contains(&"exec"), "{result:?}");
    }
    let catalog = bob.call("tools.catalog", json!({})).await;
    assert_eq!(
        listed(&catalog).join(" "),
        "automations delete_file edit exec find_files memory_get memory_search message process read session_status web_fetch write"
    );
}

#[tokio::test]
async fn a_fallback_model_gets_its_own_providers_tools() {
    let mut config = config();
    config["agents"]["defaults"]["model"] = json!({"primary": "gpt/m", "fallbacks": ["claude/m"]});
    config["tools"]["byProvider"] = json!({"claude/m": {"profile": "minimal"}});
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [client] = gateway.clients().await;
    let answers = [
        Answer::failure(401, "no"),
        calling(&[exec("true")]),
        Answer::text("done"),
    ];
    let run = client.start(Run::new(&new_session(), answers)).await;
    client.ends(&run, "final", "done").await;
    assert_eq!(offered(&run.request(1).await), ["session_status"]);
    assert!(results_in(&run.request(2).await)[0].contains("no tool named"));
}

#[tokio::test]
async fn a_model_that_takes_no_tools_is_asked_without_them() {
    let gateway = Plan::new(Shape::Single).start().await;
    let ([client], key) = (gateway.clients().await, new_session());
    let refusal = Answer::failure(400, "library/gemma does not support tools");
    let run = client
        .start(Run::new(&key, [refusal, Answer::text("hi")]))
        .await;
    client.ends(&run, "final", "hi").await;
    let later = client.turn(&key, "again").await;
    let requests = [run.requests(), later.requests()].concat();
    assert!(
        requests
            .iter()
            .map(|it| offered(it).len())
            .eq([DEFAULT_TOOLS.len(), 0, 0])
    );
}

on_both!(own: what_one_tenants_request_draws_changes_nothing_for_others);

async fn what_one_tenants_request_draws_changes_nothing_for_others(plan: Plan) {
    let gateway = plan
        .config(json!({"gateway": tenants(&["ann", "bob"])}))
        .start()
        .await;
    let (ann, bob) = (
        connect_as(&gateway, "ann").await,
        connect_as(&gateway, "bob").await,
    );
    let refusal = || Answer::failure(400, "invalid value 'does not support tools'");

    // Leaving the tools out did not help, so they were not the cause.
    let run = ann.start(Run::new("main", [refusal()])).await;
    assert_has!(ann.ending(&run.id).await, {"state": "error"});
    assert_eq!(
        offered(&ann.turn("main", "ok").await.request(0).await),
        DEFAULT_TOOLS
    );

    // Enough sessions that every pod is likely to get one.
    for _ in 0..8 {
        let run = Run::new(&new_session(), [refusal(), Answer::text("hi")]);
        let run = ann.start(run).await;
        ann.ending(&run.id).await;
        let other = bob.turn(&new_session(), "ok").await;
        assert_eq!(offered(&other.request(0).await), DEFAULT_TOOLS);
    }
}
