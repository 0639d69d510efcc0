//! Changes that reach running pods.

use std::time::Instant;

use claw_tests::{Client, new_session};
use serde_json::{Value, json};

use super::chatter::chat_during;
use super::fixture::namespace;
use super::talk;
use crate::support::network::{Route, connect, scripted_model, try_connect};
use crate::support::{Namespace, attempt, require, until};

fn tokens(names: &[&str]) -> Value {
    let token =
        |name: &&str| json!({"name": name, "token": format!("${{{}}}", name.to_uppercase())});
    json!({"gateway": {"auth": {"tokens": Value::from_iter(names.iter().map(token))}}})
}

/// Waits until the status says that every pod runs the patched spec.
async fn change(namespace: &Namespace, spec: Value) {
    let began = Instant::now();
    namespace
        .patch("clawgateway/demo", json!({"spec": spec}))
        .await;
    let generation = namespace.get("clawgateway/demo").await["metadata"]["generation"].take();
    namespace
        .becomes(
            "clawgateway/demo",
            json!({"status": {"runningGeneration": generation}}),
        )
        .await;
    println!(
        "every pod ran generation {generation} after {:.1?}",
        began.elapsed()
    );
}

async fn prompt_of(client: &Client) -> claw_tests::model::Request {
    talk::turn(client, "hello").await.request(0).await
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_user_a_key_and_a_prompt_change_with_no_restart_and_a_pod_can_always_start() {
    let namespace = namespace().await;
    namespace
        .secret("keys", json!({"MODEL_KEY": "first", "ANN": "ann"}))
        .await;
    namespace
        .kubectl("create configmap persona --from-literal AGENTS.md=Speak-like-a-crab")
        .await;
    let mut config = scripted_model().await;
    config["models"]["providers"]["test"]["apiKey"] = json!("${MODEL_KEY}");
    config["gateway"] = tokens(&["ann"])["gateway"].take();
    let spec = json!({
        "config": config,
        "envFrom": [{"secretRef": {"name": "keys"}}],
        "workspace": {"configMap": "persona"},
        "ingress": {"host": "reload.test"},
    });
    namespace.gateway("demo", spec).await;
    let pods = namespace.rolled("demo", 2, &[]).await;
    let url = Route::plain("reload.test").url().await;
    let ann = connect(&url, "ann").await;
    let long_run = talk::hang(&ann, &new_session()).await;

    chat_during(&url, "ann", async {
        namespace
            .patch(
                "secret/keys",
                json!({"stringData": {"BOB": "bob", "MODEL_KEY": "second"}}),
            )
            .await;
        change(&namespace, json!({"config": tokens(&["ann", "bob"])})).await;
        let bob = connect(&url, "bob").await;
        assert_eq!(
            prompt_of(&bob).await.headers["authorization"],
            "Bearer second"
        );

        namespace
            .patch(
                "configmap/persona",
                json!({"data": {"AGENTS.md": "Speak-like-a-gull"}}),
            )
            .await;
        change(
            &namespace,
            json!({"workspace": {"files": {"SOUL.md": "Be-kind"}}}),
        )
        .await;
        let prompt = prompt_of(&bob).await.body.to_string();
        assert!(
            prompt.contains("like-a-gull") && prompt.contains("Be-kind"),
            "{prompt}"
        );

        namespace
            .patch("secret/keys", json!({"data": {"BOB": null}}))
            .await;
        bob.closed().await;
        namespace.reports("demo", "MissingToken").await;
        change(&namespace, json!({"config": tokens(&["ann"])})).await;
        assert!(try_connect(&url, "bob").await.is_err());
    })
    .await;
    long_run.release();
    ann.ends(&long_run, "final", "partial rest").await;
    assert_eq!(
        (long_run.requests().len(), namespace.pods("demo").await),
        (1, pods.clone())
    );

    // Only a gateway can tell that a budget lacks its prices.
    let budget =
        |amount: Value| json!({"config": {"tenants": {"total": {"monthlyBudget": amount}}}});
    namespace
        .patch("clawgateway/demo", json!({"spec": budget(json!(5))}))
        .await;
    let status = namespace.reports("demo", "SettingsRefused").await;
    assert!(
        status["runningGeneration"] != status["observedGeneration"]
            && status.to_string().contains("needs a price")
    );
    namespace
        .kubectl("delete secret/keys configmap/persona")
        .await;
    namespace
        .kubectl(&format!("delete pod --grace-period 1 {}", pods.join(" ")))
        .await;
    let ann = until(async || try_connect(&url, "ann").await).await;
    assert!(
        prompt_of(&ann)
            .await
            .body
            .to_string()
            .contains("like-a-gull")
    );
    assert!(try_connect(&url, "bob").await.is_err());
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_wrong_model_url_is_a_condition_and_the_doctor_names_it() {
    let (namespace, good) = (namespace().await, scripted_model().await);
    let mut wrong = good.clone();
    wrong["models"]["providers"]["test"]["baseUrl"] = json!("http://127.0.0.1:9/v1");
    namespace
        .gateway("demo", json!({"replicas": 1, "config": wrong}))
        .await;
    let status = namespace.reports("demo", "ModelsUnreachable").await;
    assert!(
        status
            .to_string()
            .contains("test/scripted could not be reached"),
        "{status}"
    );
    let doctor = async || {
        attempt(
            &mut namespace.command("exec deployment/demo -- claw-gateway doctor"),
            "",
        )
        .await
    };
    assert!(
        doctor()
            .await
            .unwrap_err()
            .contains("1 of the checks failed")
    );

    change(&namespace, json!({"config": good})).await;
    namespace.reports("demo", "Serving").await;
    let report = doctor().await.unwrap();
    require(report.contains("ok      model test/scripted"), &report).unwrap();
    let log = namespace.kubectl("logs deployment/demo").await;
    assert!(
        log.lines()
            .all(|line| serde_json::from_str::<Value>(line).is_ok()),
        "{log}"
    );
}
