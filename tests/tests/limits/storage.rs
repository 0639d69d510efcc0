//! `maxStorageBytes`.

use claw_tests::*;
use serde_json::{Value, json};

use super::support::*;
use crate::attachments::file;
use crate::uploads::{answer, carrying, post, upload};

const LIMIT: usize = 1 << 20;
const STORED: &str =
    "SELECT CAST(COALESCE(SUM(bytes), 0) AS BIGINT) FROM storage_use WHERE tenant = 'ann'";

on_both!(own:
    a_full_tenant_is_refused_by_every_route_until_it_deletes,
    a_shared_file_counts_once_and_a_forks_text_again,
    waiting_messages_count_for_as_long_as_they_wait,
    only_named_tenants_have_a_limit_by_default,
);

async fn with_limit(plan: Plan) -> Deployment {
    start(
        plan,
        json!({"tenants": {"defaults": {"maxStorageBytes": LIMIT}}}),
    )
    .await
}

fn saying(key: &str, bytes: usize) -> Run {
    let run = Run::answering(key, "ok");
    let text = format!("{} {}", "a".repeat(bytes), run.cue);
    run.with("message", text)
}

#[track_caller]
fn assert_names_the_limit(refusal: &Value) {
    assert_has!(*refusal, {"code": "INVALID_REQUEST", "details": {"reason": "limit", "limit": "maxStorageBytes"}});
    assert!(
        refusal["retryable"] != true
            && refusal["message"]
                .as_str()
                .unwrap()
                .contains("maxStorageBytes")
    );
}

async fn a_full_tenant_is_refused_by_every_route_until_it_deletes(plan: Plan) {
    let gateway = with_limit(plan).await;
    let [ann, elsewhere, bob] = gateway.clients_with(["ann", "ann", "bob"]).await;
    let forking = fork_params(&ann, "small").await;
    let large = upload(&gateway, "ann", "text/plain", &text_file(1, LIMIT - 20_000)).await;
    let sent = ann
        .start(carrying(Run::answering("large", "read"), &[&large]))
        .await;
    ann.ends(&sent, "final", "read").await;
    let too_long = saying("small", 30_000);
    assert_names_the_limit(
        &elsewhere
            .refused("chat.send", too_long.params.clone())
            .await,
    );

    // A reply is stored whatever its size.
    let long_reply = "long ".repeat(8000);
    ann.turn("small", long_reply.trim()).await;
    let inline = Run::answering("small", "never").with("attachments", file("text/plain", b"notes"));
    for (method, params) in [
        ("chat.send", saying("small", 1).params),
        ("chat.send", inline.params),
        (
            "chat.send",
            Run::answering("small", "never")
                .with("message", "/help me")
                .params,
        ),
        ("sessions.reset", json!({"key": "small"})),
        ("sessions.fork", forking),
        ("sessions.create", json!({"key": "another"})),
    ] {
        assert_names_the_limit(&elsewhere.refused(method, params).await);
    }
    assert_names_the_limit(
        &answer(post(&gateway, "ann", "text/plain", b"notes"), 422).await["error"],
    );
    assert_has!(elsewhere.send(&sent).await, {"status": "ok"});
    assert_has!(ann.call("sessions.list", json!({})).await, {"totalCount": 2});
    assert_eq!(
        gateway
            .metric(r#"claw_limit_refusals_total{limit="maxStorageBytes"}"#)
            .await,
        8.0
    );
    eventually("the gauge to show it", async || {
        used(&gateway, "maxStorageBytes", "tenant").await > 1.0
    })
    .await;
    bob.turn("small", "served").await;

    ann.call("sessions.delete", json!({"key": "large"})).await;
    elsewhere
        .ends(&elsewhere.start(too_long).await, "final", "ok")
        .await;
    ann.call("sessions.delete", json!({"key": "small"})).await;
    number_becomes(&gateway, STORED, 0).await;
}

async fn a_shared_file_counts_once_and_a_forks_text_again(plan: Plan) {
    let gateway = with_limit(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let notes = file("text/plain", &text_file(1, 700_000));
    for key in ["one", "two"] {
        let run = ann
            .start(Run::answering(key, "read").with("attachments", notes.clone()))
            .await;
        ann.ends(&run, "final", "read").await;
        fork(&ann, key).await;
    }
    assert!((700_000..730_000).contains(&number(&gateway, STORED).await));

    ann.ends(&ann.start(saying("text", 120_000)).await, "final", "ok")
        .await;
    let params = fork_params(&ann, "text").await;
    ann.call("sessions.fork", params.clone()).await;
    let before = number(&gateway, STORED).await;
    assert_names_the_limit(&ann.refused("sessions.fork", params).await);
    assert_eq!(number(&gateway, STORED).await, before);
    assert_eq!(number(&gateway, "SELECT COUNT(*) FROM sessions").await, 6);
}

async fn waiting_messages_count_for_as_long_as_they_wait(plan: Plan) {
    let gateway = with_limit(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let running = ann.hang("chat").await;
    let dropped = ann.start(saying("chat", 700_000)).await;
    assert_names_the_limit(
        &ann.refused("chat.send", saying("chat", 400_000).params)
            .await,
    );
    ann.abort(&dropped).await;
    let next = ann.start(saying("chat", 50_000)).await;
    running.release();
    ann.ends(&next, "final", "ok").await;
    assert!((50_000..60_000).contains(&number(&gateway, STORED).await));
}

async fn only_named_tenants_have_a_limit_by_default(plan: Plan) {
    let gateway = start(plan, json!({})).await;
    let [ann, owner] = gateway.clients_with(["ann", TOKEN]).await;
    execute(
        &gateway,
        "INSERT INTO storage_use VALUES ('ann', 0, 2147483648 - 8192), ('default', 0, 99999999999)",
    )
    .await;
    ann.turn("chat", "it fits").await;
    assert_names_the_limit(&ann.refused("chat.send", saying("chat", 9000).params).await);
    owner.turn("chat", "no limit").await;
}

#[tokio::test]
async fn a_sessions_waiting_messages_are_limited_in_bytes() {
    let gateway = start(Plan::new(Shape::Single), json!({})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let _running = ann.hang("chat").await;
    ann.start(saying("chat", 5 << 20)).await;
    let refusal = ann
        .refused("chat.send", saying("chat", 4 << 20).params)
        .await;
    assert_has!(refusal, {"retryable": true, "details": {"reason": "queue-full"}});
    ann.start(saying("chat", 1)).await;
}
