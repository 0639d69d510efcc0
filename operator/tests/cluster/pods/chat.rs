//! The two example resources, from `kubectl apply` to a reply.

use claw_tests::model::Answer;
use claw_tests::{Client, PrivateCa, Run, assert_has, new_session, text_of, texts, unique};
use serde_json::{Value, json};

use super::fixture::{apply_example, gauges, namespace};
use super::talk;
use crate::support::network::{Route, connect, port_forward, scripted_model, try_connect};
use crate::support::{Namespace, require, until};

async fn echo(client: &Client, session: &str, message: &str) {
    let run = unique("run");
    talk::call(
        client,
        "chat.send",
        json!({"sessionKey": session, "message": message, "idempotencyKey": run}),
    )
    .await;
    let ending = client.ending(&run).await;
    assert_eq!(ending["state"], "final");
    assert!(text_of(&ending["message"]).contains(message), "{ending}");
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn an_empty_spec_serves_and_its_transcripts_outlive_the_resource() {
    let namespace = namespace().await;
    namespace
        .kubectl("create service clusterip claw --tcp 80")
        .await;
    apply_example(&namespace, "minimal").await;
    let pods = namespace.rolled("demo", 2, &[]).await;
    namespace
        .kubectl("wait clawgateway/demo --for condition=Ready")
        .await;
    namespace.has_event("Serving").await;
    let table = namespace.kubectl("get claw --no-headers").await;
    let columns: Vec<_> = table.split_whitespace().take(5).collect();
    assert_eq!(columns, ["demo", "True", "Serving", "2", "2"]);
    assert_eq!(gauges(&namespace, &pods, "claw_nats_up").await, [1.0, 1.0]);
    let session = new_session();
    echo(
        &port_forward(&namespace, "demo").await.0,
        &session,
        "remember me",
    )
    .await;

    let dump = namespace.kubectl("exec demo-postgres-0 -- pg_dump").await;
    assert!(dump.contains("remember me"));

    // The second time the password is lost too.
    for also in ["", "secret/demo-postgres"] {
        namespace
            .kubectl(&format!("delete clawgateway/demo {also}"))
            .await;
        namespace
            .becomes("pods -l app.kubernetes.io/instance=demo", Value::Null)
            .await;
        apply_example(&namespace, "minimal").await;
        namespace.rolled("demo", 2, &[]).await;
        let (client, _forward) = port_forward(&namespace, "demo").await;
        assert_eq!(
            texts(&talk::history(&client, &session).await)[0],
            "remember me"
        );
    }
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn three_pods_chat_through_the_ingress_and_an_abort_crosses_them() {
    let namespace = namespace().await;
    // A gateway without pods is a quick way to get a Postgres and a NATS that `demo` does not own.
    namespace.gateway("other", json!({"replicas": 0})).await;
    let db = namespace.secret_value("other-config", "database-url").await;
    let nats = namespace.secret_value("other-config", "nats-url").await;
    namespace
        .secret("backing", json!({"db": db, "nats": nats}))
        .await;
    apply_example(&namespace, "ingress").await;
    let pods = namespace.rolled("demo", 3, &[]).await;
    assert_has(
        &namespace.reports("demo", "Serving").await,
        json!({"url": "ws://chat.test", "readyReplicas": 3}),
    );
    let token = namespace.secret_value("demo-token", "token").await;
    let plain = Route::plain("chat.test").url().await;
    echo(&connect(&plain, &token).await, &new_session(), "over ws").await;
    assert!(try_connect(&plain, "wrong").await.is_err());
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let metrics = http
        .get(plain.replace("ws:", "http:") + "/metrics")
        .send()
        .await
        .unwrap();
    assert!(!metrics.text().await.unwrap().contains("claw_connections"));

    let authority = PrivateCa::for_names("DNS:chat.example.test");
    let read = |name| std::fs::read_to_string(authority.file(name)).unwrap();
    namespace
        .secret(
            "certificate",
            json!({"tls.crt": read("server.pem"), "tls.key": read("server.key")}),
        )
        .await;
    namespace
        .kubectl("create configmap persona --from-literal AGENTS.md=Speak-like-a-crab")
        .await;
    namespace
        .kubectl("create configmap pdf --from-literal SKILL.md=Fill-in-forms")
        .await;
    let mut config = scripted_model().await;
    config["gateway"]["auth"]["tokens"] = json!([{"name": "ann", "token": "ann"}]);
    let spec = json!({
        "ingress": {"host": "chat.example.test", "tls": {"secretName": "certificate"}},
        "config": config,
        "workspace": {
            "configMap": "persona",
            "folders": {"skills/pdf": "pdf"},
            "files": {"skills/pdf/forms/tax.md": "Sign-at-the-end"},
        },
    });
    namespace
        .patch("clawgateway/demo", json!({"spec": spec}))
        .await;
    let pods = namespace.rolled("demo", 3, &pods).await;
    let route = Route::secure("chat.example.test", &authority);
    let url = route.with_origin("https://chat.example.test").url().await;
    let run = talk::turn(&connect(&url, &token).await, "over wss").await;
    assert!(
        run.request(0)
            .await
            .body
            .to_string()
            .contains("Speak-like-a-crab")
    );
    reads_the_skill(&connect(&url, "ann").await).await;
    for origin in [
        "https://chat.example.test:8443",
        "https://other.example.test",
    ] {
        let refusal = try_connect(&route.with_origin(origin).url().await, &token)
            .await
            .err()
            .unwrap();
        assert!(
            refusal.contains(origin) && refusal.contains("allowedOrigins"),
            "{refusal}"
        );
    }
    abort_from_another_pod(&namespace, &pods, &url, &token).await;
}

async fn reads_the_skill(client: &Client) {
    let calls = Answer::stream()
        .call("a", "read", json!({"path": "skills/pdf/SKILL.md"}))
        .call("b", "read", json!({"path": "skills/pdf/forms/tax.md"}));
    let run = Run::new(&new_session(), [calls.finish(), Answer::text("read")]);
    talk::call(client, "chat.send", run.params.clone()).await;
    client.ends(&run, "final", "read").await;
    let prompt = run.request(1).await.body.to_string();
    assert!(
        prompt.contains("Fill-in-forms") && prompt.contains("Sign-at-the-end"),
        "{prompt}"
    );
}

async fn abort_from_another_pod(namespace: &Namespace, pods: &[String], url: &str, token: &str) {
    let session = new_session();
    let run = talk::hang(&connect(url, token).await, &session).await;
    let active = gauges(namespace, pods, "claw_runs_active").await;
    let holder = active.iter().position(|runs| *runs == 1.0).unwrap();
    let holder = &pods[holder..=holder];
    let connections = async || gauges(namespace, holder, "claw_connections").await[0];
    let elsewhere = until(async || {
        let client = try_connect(url, token).await?;
        let is_elsewhere = connections().await == 0.0;
        require(is_elsewhere, "a connection to another pod").map(|()| client)
    });
    let client = elsewhere.await;
    talk::abort(&client, &run).await;
    run.disconnected(0).await;
    assert_eq!(
        texts(&talk::history(&client, &session).await)
            .last()
            .unwrap(),
        "partial"
    );
}
