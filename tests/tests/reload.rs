//! Settings that change while pods run.

use claw_protocol::client::{Closed, Credential};
use claw_tests::{model::Answer, *};
use serde_json::{Value, json};

use crate::tools::{mcp_server::Mock, results};

on_both!(own:
    a_new_user_key_and_prompt_take_effect_and_disturb_nobody,
    a_credential_that_is_removed_rotated_or_narrowed_loses_its_sockets,
    a_bad_change_leaves_the_old_settings_and_is_reported,
);

fn config(users: &[&str], key: &str) -> Value {
    let tokens = Vec::from_iter(users.iter().map(|it| json!({"name": it, "token": it})));
    json!({
        "gateway": {"auth": {"tokens": tokens}},
        "models": {"providers": {"test": {"baseUrl": "${MODEL_URL}", "apiKey": key, "models": [{"id": "scripted"}]}}},
        "agents": {"defaults": {"model": "test/scripted"}},
    })
}

async fn is_let_in(gateway: &Deployment, token: &str) -> bool {
    let credential = Some(Credential::Token(token.into()));
    Client::connect(&gateway.any_pod().url(), |it| it.credential = credential)
        .await
        .is_ok()
}

async fn closes_with(client: &Client, expected: u16) {
    let closed = client.closed().await;
    assert!(
        matches!(closed, Closed::ByGateway { code, .. } if code == expected),
        "{closed:?}"
    );
}

async fn a_new_user_key_and_prompt_take_effect_and_disturb_nobody(plan: Plan) {
    let gateway = plan.config(config(&["ann"], "first-key")).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let long = ann.hang("long").await;
    assert!(!is_let_in(&gateway, "bob").await);

    let (folder, mut new) = (scratch_dir(), config(&["bob", "ann"], "second-key"));
    std::fs::write(folder.path().join("AGENTS.md"), "Speak like a crab").unwrap();
    new["agents"]["defaults"]["workspace"] = json!(folder.path());
    gateway.reconfigure(&new).await;
    let [bob] = gateway.clients_with(["bob"]).await;
    for client in [&ann, &bob] {
        let request = client.turn("main", "hello").await.request(0).await;
        assert_eq!(request.headers["authorization"], "Bearer second-key");
        assert!(request.body.to_string().contains("Speak like a crab"));
    }
    long.release();
    ann.ends(&long, "final", "partial rest").await;
    assert_eq!(long.requests().len(), 1);
}

async fn a_credential_that_is_removed_rotated_or_narrowed_loses_its_sockets(plan: Plan) {
    let (folder, mut config) = (
        scratch_dir(),
        config(&["stays", "removed", "rotated", "narrowed", "filed"], "key"),
    );
    let keys = folder.path().join("keys.json");
    std::fs::write(&keys, r#"{"filed": "filed"}"#).unwrap();
    config["secrets"] = json!({"providers": {"default": {"source": "file", "path": keys}}});
    config["gateway"]["auth"]["tokens"][4]["token"] = json!({"source": "file", "id": "/filed"});
    let gateway = plan.config(config.clone()).start().await;
    let [stays, removed, rotated, narrowed, filed] = gateway
        .clients_with(["stays", "removed", "rotated", "narrowed", "filed"])
        .await;
    let personal = removed
        .call("tokens.create", json!({"label": "script"}))
        .await;
    let personal = personal["token"].as_str().unwrap();
    let [script] = gateway.clients_with([personal]).await;

    let tokens = config["gateway"]["auth"]["tokens"].as_array_mut().unwrap();
    (tokens[2]["token"], tokens[3]["scopes"]) = (json!("new"), json!(["operator.read"]));
    tokens.remove(1);
    gateway.reconfigure(&config).await;
    for client in [&removed, &script, &rotated] {
        closes_with(client, 1008).await;
    }
    closes_with(&narrowed, 1012).await;
    filed.turn("main", "still here").await;

    // The settings still name the key, which must not keep its holder in.
    gateway
        .change_settings("applied", || std::fs::write(&keys, "{}").unwrap())
        .await;
    closes_with(&filed, 1008).await;
    for token in ["removed", personal, "rotated", "filed", ""] {
        assert!(!is_let_in(&gateway, token).await, "{token}");
    }
    assert!(is_let_in(&gateway, "new").await);
    stays.turn("main", "still here").await;
}

async fn a_bad_change_leaves_the_old_settings_and_is_reported(plan: Plan) {
    let good = config(&["ann"], "key");
    let gateway = plan.config(good.clone()).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let (pod, file) = (&gateway.pods[0], gateway.home().join("config.json"));
    let mut unpriced = good.clone();
    unpriced["tenants"] = json!({"total": {"monthlyBudget": 5}});
    for (text, cause) in [
        ("{gateway: ".to_owned(), "config.json:1"),
        (String::new(), "is empty"),
        (unpriced.to_string(), "needs a price"),
    ] {
        gateway
            .change_settings("refused", || std::fs::write(&file, &text).unwrap())
            .await;
        pod.prints(cause).await;
        assert!(
            pod.status().await["settingsRefusal"]
                .as_str()
                .unwrap()
                .contains(cause)
        );
        assert_eq!(pod.metric("claw_settings_refused").await, 1.0);
        ann.turn("main", "as before").await;
    }
    gateway.reconfigure(&good).await;
    assert_has!(pod.status().await, {"settingsRefusal": null});
    assert_eq!(pod.metric("claw_settings_refused").await, 0.0);
}

#[tokio::test]
async fn a_pod_starts_on_the_last_good_settings_and_takes_the_mended_ones() {
    let mut gateway = Plan::new(Shape::Single)
        .config(config(&["ann"], "key"))
        .prepare()
        .await;
    std::fs::copy(
        gateway.home().join("config.json"),
        gateway.home().join("good.json"),
    )
    .unwrap();
    gateway.write_config(&json!({"agents": {"defaults": {"model": "nowhere/model"}}}));
    let pod = Pod::spawn(
        "pod",
        gateway.serve("pod").arg("--fallback-config=good.json"),
    );
    pod.metric_becomes("claw_settings_refused", 1.0).await;
    gateway.pods.push(pod);
    assert!(is_let_in(&gateway, "ann").await);
    gateway.reconfigure(&config(&["bob"], "key")).await;
    assert!(is_let_in(&gateway, "bob").await && !is_let_in(&gateway, "ann").await);
}

#[tokio::test]
async fn sighup_keeps_an_unchanged_mcp_server_and_a_lockout_and_names_what_needs_a_restart() {
    let (mock, mut config) = (Mock::stdio("old"), config(&[], "key"));
    config["mcp"] = json!({"servers": {"mock": mock.settings()}});
    config["gateway"]["auth"]["rateLimit"] = json!({"maxAttempts": 1, "exemptLoopback": false});
    config["gateway"]["auth"]["tokens"] = json!([{"name": "ann", "token": "short"}]);
    let gateway = Plan::new(Shape::Single)
        .config(config.clone())
        .start()
        .await;
    let ([client], pod) = (gateway.clients().await, &gateway.pods[0]);
    let echo = async || {
        results(&client, "main", [("mock__echo", json!({"word": "hi"}))]).await[0]
            .clone()
            .unwrap()
    };
    let first = echo().await;
    assert!(!is_let_in(&gateway, "wrong").await);

    gateway
        .change_settings("applied", || pod.signal(Signal::SIGHUP))
        .await;
    assert_eq!(echo().await, first);
    assert!(!is_let_in(&gateway, "short").await);

    config["mcp"]["servers"]["mock"]["env"] = json!({"KEY": "new"});
    config["gateway"]["limits"] = json!({"maxConnections": 5});
    gateway.reconfigure(&config).await;
    assert_ne!(echo().await, first);
    pod.prints("gateway.limits.maxConnections: takes effect only when")
        .await;
}

#[tokio::test]
async fn the_status_names_a_model_that_cannot_be_reached_and_users_get_no_address() {
    let (closed, mut config) = (Port::reserve(), config(&["ann"], "key"));
    let gateway = Plan::new(Shape::Single)
        .config(config.clone())
        .start()
        .await;
    let ([ann], pod) = (gateway.clients_with(["ann"]).await, &gateway.pods[0]);
    let faults = async || {
        eventually("a check", async || {
            pod.status().await["unreachableModels"].is_array()
        })
        .await;
        pod.status().await["unreachableModels"].take()
    };
    assert_eq!(faults().await, json!([]));
    let quoting = "no route to http://vllm.ml.svc:8000/v1, 10.1.2.3, (gpu-7:8000) or db.corp.internal at 10:02";
    let run = ann
        .start(Run::new("main", [Answer::failure(403, quoting)]))
        .await;
    let message = ann.ending(&run.id).await["errorMessage"].to_string();
    assert!(
        message.contains(
            "no route to [address] [address] [address] or [address] at 10:02 (reference "
        ),
        "{message}"
    );

    config["models"]["providers"]["test"]["baseUrl"] =
        format!("http://{}/v1", closed.address()).into();
    gateway.reconfigure(&config).await;
    assert!(
        faults().await[0]
            .as_str()
            .unwrap()
            .contains(&closed.address().to_string())
    );
    let run = ann.start(Run::answering("main", "")).await;
    let seen = format!("{} {}", ann.ending(&run.id).await, ann.idle("main").await);
    assert!(
        seen.contains("could not be reached") && !seen.contains("127.0.0.1"),
        "{seen}"
    );
    pod.prints(&format!(
        "could not be reached, at http://{}",
        closed.address()
    ))
    .await;
}
