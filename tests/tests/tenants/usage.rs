//! Every model call counts against its tenant, however it ends.

use claw_tests::model::Answer;

use super::*;

on_both!(own: a_call_is_counted_once_however_it_ends, each_call_of_a_failed_compaction_is_counted);

/// What the model has said when it is cut off: 1,000 tokens by the gateway's estimate.
fn long_text() -> String {
    "word".repeat(1000)
}

/// Today's calls and tokens.
async fn used(client: &Client) -> (u64, u64) {
    let today = &client.call("usage.list", json!({})).await["days"][0];
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    (
        number(&today["models"][0]["calls"]),
        number(&today["totalTokens"]),
    )
}

async fn start_long_reply(client: &Client, session: &str) -> Run {
    let answer = Answer::stream().delta(&long_text()).hold().cut();
    let run = Run::new(session, [answer, Answer::text("ok")]);
    let run = client.start(run).await;
    client.sees(&run, &long_text()).await;
    run
}

async fn a_call_is_counted_once_however_it_ends(plan: Plan) {
    let gateway = start(plan, json!({})).await;
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    let key = "agent:main:long";
    let endings = [
        ("sessions.reset", json!({"key": key})),
        ("sessions.delete", json!({"key": key})),
        (
            "chat.send",
            Run::answering(key, "").with("message", "/new").params,
        ),
        ("chat.abort", json!({"sessionKey": key})),
    ];
    for (method, params) in endings {
        let (calls, tokens) = used(&ann).await;
        let run = start_long_reply(&ann, key).await;
        ann.call(method, params).await;
        ann.ending(&run.id).await;
        eventually(method, async || used(&ann).await.0 > calls).await;
        let after = used(&ann).await;
        assert!(
            after.0 == calls + 1 && after.1 > tokens + 1000,
            "{method}: {after:?}"
        );
    }

    // The broken stream and its retry are both paid for. A refusal is not.
    let run = start_long_reply(&bob, key).await;
    run.release();
    bob.ends(&run, "final", "ok").await;
    let after = used(&bob).await;
    assert!(after.0 == 2 && after.1 > 1014, "{after:?}");
    let refused = bob.start(Run::new(key, [Answer::failure(400, "no")])).await;
    assert_has!(bob.ending(&refused.id).await, {"state": "error"});
    assert_eq!(used(&bob).await, after);
}

async fn each_call_of_a_failed_compaction_is_counted(plan: Plan) {
    let compaction = json!({"keepRecentTokens": 1});
    let gateway = start(
        plan,
        json!({"agents": {"defaults": {"compaction": compaction}}}),
    )
    .await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let no_summary = Answer::stream()
        .delta(&long_text())
        .finish_with_usage(Some((5000, 1000)));
    let first = ann
        .start(Run::new("main", [Answer::text("one"), no_summary]))
        .await;
    ann.ends(&first, "final", "one").await;
    let _second = ann.turn("main", "two").await;
    ann.refused("sessions.compact", json!({"key": "main"}))
        .await;
    assert_eq!(used(&ann).await, (3, 6028));
}

#[tokio::test]
async fn the_call_of_a_pod_that_dies_is_estimated_from_its_draft() {
    let mut gateway = start(Plan::new(Shape::Cluster), json!({})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let run = start_long_reply(&ann, "main").await;
    eventually("the draft", async || gateway.stores("wordword").await).await;
    gateway.take_holder(&run).kill().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    ann.idle("main").await;
    assert_eq!(used(&ann).await, (2, 1014));
}
