//! Creating, resetting, rewinding and forking sessions.

use claw_tests::{model::Answer, *};
use serde_json::json;

use crate::attachments::image;

on_both!(shared:
    a_session_is_created_once_with_its_first_message,
    a_restriction_that_would_not_hold_is_refused,
    a_reset_ends_the_run_and_empties_the_models_view,
    a_rewind_leaves_a_branch_to_switch_back_to,
    a_fork_outlives_its_source,
    nothing_moves_while_a_run_is_in_progress,
);

async fn a_session_is_created_once_with_its_first_message(gateway: &Deployment) {
    let [a, b] = gateway.clients().await;
    let script = model::Script::new([Answer::hanging()]);
    let params =
        json!({"idempotencyKey": unique("create"), "message": format!("A  title\n{}", script.cue)});
    let created = a.call("sessions.create", params.clone()).await;
    assert_has!(created, {"ok": true, "runStarted": true});
    assert_has!(b.call("sessions.create", params).await, {"key": created["key"], "runId": created["runId"]});
    let key = json!({"key": created["key"]});
    script.request(0).await;
    assert_has!(b.call("sessions.describe", key.clone()).await["session"], {
        "sessionId": created["sessionId"], "derivedTitle": format!("A title {}", script.cue), "status": "running",
    });
    assert_has!(b.call("sessions.abort", key.clone()).await, {"abortedRunId": created["runId"], "status": "aborted"});
    script.disconnected(0).await;
    assert_has!(b.call("sessions.abort", key).await, {"status": "no-active-run"});
    assert_eq!(script.requests().len(), 1);
    assert_has!(b.call("sessions.describe", json!({"key": new_session()})).await, {"session": null});
}

async fn a_restriction_that_would_not_hold_is_refused(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    for method in ["sessions.create", "sessions.patch"] {
        client
            .refused(method, json!({"key": key, "permissionMode": "read-only"}))
            .await;
        client
            .refused(
                method,
                json!({"key": key, "toolOverrides": {"mcpServers": {"x": false}}}),
            )
            .await;
        client.call(method, json!({"key": key, "permissionMode": "full", "toolOverrides": null, "fastMode": true})).await;
    }
}

async fn a_reset_ends_the_run_and_empties_the_models_view(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let [dropped] = gateway.clients().await;
    dropped.turn(&key, "secret-A").await;
    drop(dropped);
    let running = a.hang(&key).await;
    assert_eq!(texts(&running.request(0).await.body)[2], "secret-A");
    let queued = a.start(Run::answering(&key, "never")).await;

    b.call("sessions.reset", json!({"key": key})).await;
    running.release();
    for run in [&running, &queued] {
        assert_has!(a.ending(&run.id).await, {"state": "aborted"});
    }
    let next = a.turn(&key, "fresh").await;
    assert_eq!(texts(&next.request(0).await.body)[1..], [next.cue.as_str()]);
    assert_eq!(texts(&b.history(&key).await), ["Reset", &next.cue, "fresh"]);
    assert!(queued.requests().is_empty());
}

async fn a_rewind_leaves_a_branch_to_switch_back_to(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let (first, second) = (a.turn(&key, "one").await, a.turn(&key, "two").await);
    let before = a.history(&key).await;
    let at =
        |index: usize| json!({"sessionKey": key, "entryId": id_of(&before["messages"][index])});
    let old_leaf = id_of(&before["messages"][3]);
    assert_has!(b.refused("sessions.rewind", at(1)).await, {"details": {"reason": "not-user-message"}});
    assert_has!(b.call("sessions.rewind", at(2)).await, {"editorText": second.cue});

    let stale = Run::answering(&key, "never").with("expectedLeafEntryId", old_leaf);
    assert_has!(a.refused("chat.send", stale.params.clone()).await, {"details": {"reason": "active-leaf-changed"}});
    let third = a
        .start(
            Run::answering(&key, "three")
                .with("expectedLeafEntryId", id_of(&before["messages"][1])),
        )
        .await;
    assert_eq!(
        texts(&third.request(0).await.body)[1..],
        [&first.cue, "one", &third.cue]
    );
    assert_eq!(
        texts(&b.idle(&key).await),
        [&first.cue, "one", &third.cue, "three"]
    );
    let abandoned = b
        .call(
            "chat.message.get",
            json!({"sessionKey": key, "messageId": old_leaf}),
        )
        .await;
    assert_has!(abandoned, {"unavailableReason": "not_found"});
    assert_has!(b.page(&key, json!({"cursor": before["deltaCursor"]})).await, {"kind": "reset"});
    assert_has!(b.call("sessions.branches.list", json!({"sessionKey": key})).await["branches"], [
        {"headline": "three", "active": true}, {"headline": "two", "active": false, "leafEntryId": old_leaf, "messageCount": 4},
    ]);

    b.call(
        "sessions.branches.switch",
        json!({"sessionKey": key, "leafEntryId": old_leaf}),
    )
    .await;
    assert_eq!(a.history(&key).await["messages"], before["messages"]);
    b.call("sessions.rewind", at(0)).await;
    assert_has!(a.history(&key).await, {"messages": []});
    let anew = a.turn(&key, "anew").await;
    assert_eq!(texts(&anew.request(0).await.body)[1..], [anew.cue.as_str()]);
}

async fn a_fork_outlives_its_source(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let first = a
        .start(Run::answering(&key, "one").with("attachments", image()))
        .await;
    let second = a.turn(&key, "two").await;
    let source = a.history(&key).await;
    let fork = b
        .call(
            "sessions.fork",
            json!({"sessionKey": key, "entryId": id_of(&source["messages"][2])}),
        )
        .await;
    assert_has!(fork, {"editorText": second.cue});
    assert_eq!(a.history(&key).await["messages"], source["messages"]);

    a.call("sessions.delete", json!({"key": key})).await;
    let next = a.turn(fork["sessionKey"].as_str().unwrap(), "three").await;
    let request = next.request(0).await.body;
    assert_eq!(texts(&request)[1..], [&first.cue, "one", &next.cue]);
    assert_has!(request["messages"][1]["content"][1], {"type": "image_url"});
}

async fn nothing_moves_while_a_run_is_in_progress(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let run = a.hang(&key).await;
    let id = id_of(&a.history(&key).await["messages"][0]).to_owned();
    for (method, params) in [
        ("sessions.rewind", json!({"sessionKey": key, "entryId": id})),
        (
            "sessions.branches.switch",
            json!({"sessionKey": key, "leafEntryId": id}),
        ),
        ("sessions.compact", json!({"key": key})),
        (
            "sessions.compaction.restore",
            json!({"key": key, "checkpointId": id}),
        ),
        (
            "chat.send",
            json!({"sessionKey": key, "message": "/compact", "idempotencyKey": "k"}),
        ),
    ] {
        assert_has!(b.refused(method, params).await, {"code": "UNAVAILABLE", "details": {"reason": "session-busy"}});
    }
    run.release();
    assert_eq!(texts(&b.idle(&key).await), [&run.cue, "partial rest"]);
}
