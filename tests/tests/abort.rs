//! `chat.abort` and `/stop`.

use claw_tests::{model::Answer, *};
use serde_json::json;

on_both!(shared:
    every_way_to_abort_stops_the_model_from_every_pod,
    an_abort_that_matches_nothing_changes_nothing,
    a_run_id_in_two_sessions_needs_a_session_key,
    a_queued_run_is_aborted_without_touching_the_running_one,
    a_session_abort_also_cancels_what_waits,
    an_abort_during_a_back_off_prevents_the_retry,
    an_abort_before_the_first_byte_leaves_a_valid_prompt,
    an_abort_racing_the_last_chunk_gives_one_ending_and_one_reply,
    without_admin_only_ones_own_runs_can_be_stopped,
    plain_stop_is_a_message,
);

async fn every_way_to_abort_stops_the_model_from_every_pod(gateway: &Deployment) {
    let clients = gateway.clients::<3>().await;
    for way in 0..4 {
        // One session has one holder, so two of the three aborts cross pods.
        let key = new_session();
        for stopper in &clients {
            let run = clients[0].hang(&key).await;
            let stop =
                json!({"sessionKey": key, "message": "/stop", "idempotencyKey": unique("k")});
            let (method, params, reason, origin) = match way {
                0 => ("chat.abort", json!({"runId": run.id}), "rpc", "rpc"),
                1 => ("chat.abort", json!({"sessionKey": key}), "rpc", "rpc"),
                2 => (
                    "chat.abort",
                    json!({"sessionKey": key, "runId": run.id}),
                    "rpc",
                    "rpc",
                ),
                _ => ("chat.send", stop, "stop", "stop-command"),
            };
            let result = stopper.call(method, params).await;
            assert_eq!(
                result,
                json!({"ok": true, "aborted": true, "runIds": [run.id]})
            );
            run.disconnected(0).await;
            for client in &clients {
                assert_has!(client.ends(&run, "aborted", "partial").await, {"stopReason": reason});
            }
            assert_has!(stopper.page(&key, json!({"limit": 2})).await, {
                "sessionInfo": {"hasActiveRun": false},
                "messages": [{"content": run.cue}, {
                    "content": [{"text": "partial"}],
                    "openclawAbort": {"aborted": true, "origin": origin, "runId": run.id},
                }],
            });
            assert_has!(stopper.send(&run).await, {"status": "timeout", "summary": "aborted"});
        }
        let next = clients[1].turn(&key, "free again").await;
        assert!(
            texts(&next.request(0).await.body)
                .concat()
                .contains("partial")
        );
    }
}

async fn an_abort_that_matches_nothing_changes_nothing(gateway: &Deployment) {
    let ([a, b], key, other) = (gateway.clients().await, new_session(), new_session());
    let finished = a.turn(&other, "done").await;
    let run = a.hang(&key).await;
    for params in [
        json!({"runId": unique("run")}),
        json!({"runId": finished.id}),
        json!({"sessionKey": other}),
        json!({"sessionKey": new_session()}),
        json!({"sessionKey": other, "runId": run.id}),
    ] {
        let result = b.call("chat.abort", params).await;
        assert_eq!(result, json!({"ok": true, "aborted": false, "runIds": []}));
    }
    run.release();
    a.ends(&run, "final", "partial rest").await;
}

async fn a_run_id_in_two_sessions_needs_a_session_key(gateway: &Deployment) {
    let ([a, b], id) = (gateway.clients().await, unique("run"));
    let (spared_key, stopped_key) = (new_session(), new_session());
    let spared = a.start(Run::hanging(&spared_key).keyed(&id)).await;
    let stopped = a.start(Run::hanging(&stopped_key).keyed(&id)).await;
    stopped.request(0).await;
    let error = b.refused("chat.abort", json!({"runId": id})).await;
    assert!(
        error["message"].as_str().unwrap().contains("session"),
        "{error}"
    );

    assert_has!(b.abort(&stopped).await, {"aborted": true});
    stopped.disconnected(0).await;
    spared.release();
    a.event(
        "chat",
        json!({"sessionKey": stopped_key, "state": "aborted"}),
    )
    .await;
    a.event("chat", json!({"sessionKey": spared_key, "state": "final"}))
        .await;
}

async fn a_queued_run_is_aborted_without_touching_the_running_one(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let running = a.hang(&key).await;
    let queued = a.start(Run::answering(&key, "never")).await;
    assert_has!(b.abort(&queued).await, {"aborted": true, "runIds": [queued.id]});
    a.ends(&queued, "aborted", "").await;
    running.release();
    a.ends(&running, "final", "partial rest").await;
    let next = a.turn(&key, "next").await;
    assert!(queued.requests().is_empty());
    assert_eq!(
        texts(&b.idle(&key).await),
        [&running.cue, "partial rest", &next.cue, "next"]
    );
}

async fn a_session_abort_also_cancels_what_waits(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let running = a.hang(&key).await;
    let queued = a.start(Run::answering(&key, "never")).await;
    let result = b.call("chat.abort", json!({"sessionKey": key})).await;
    let ids = items(&result["runIds"]);
    assert!(ids.len() == 2 && ids.contains(&json!(running.id)) && ids.contains(&json!(queued.id)));
    a.ends(&running, "aborted", "partial").await;
    a.ends(&queued, "aborted", "").await;
    a.turn(&key, "next").await;
    assert!(queued.requests().is_empty());
}

async fn an_abort_during_a_back_off_prevents_the_retry(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let later = Answer::head(429, &[("retry-after", "15")]).raw("slow down");
    let run = a
        .start(Run::new(&key, [later, Answer::text("never")]))
        .await;
    run.request(0).await;
    assert_has!(b.abort(&run).await, {"aborted": true});
    a.ends(&run, "aborted", "").await;
    a.turn(&key, "next").await;
    assert_eq!(run.requests().len(), 1);
}

async fn an_abort_before_the_first_byte_leaves_a_valid_prompt(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    for answer in [
        Answer::silent(),
        Answer::stream().delta(" \n").hold().finish(),
    ] {
        let run = a.start(Run::new(&key, [answer])).await;
        run.request(0).await;
        b.abort(&run).await;
        run.disconnected(0).await;
        assert_has!(a.ending(&run.id).await, {"state": "aborted"});
        a.turn(&key, "next").await;
    }
}

async fn an_abort_racing_the_last_chunk_gives_one_ending_and_one_reply(gateway: &Deployment) {
    let [a, b, c] = gateway.clients().await;
    for lead in 0..20 {
        let key = new_session();
        let answer = Answer::stream().delta("pong").hold().pause(lead).finish();
        let run = a.start(Run::new(&key, [answer])).await;
        a.sees(&run, "pong").await;
        run.release();
        let aborted = b.abort(&run).await["aborted"] == true;
        for client in [&a, &b, &c] {
            client
                .ends(&run, if aborted { "aborted" } else { "final" }, "pong")
                .await;
        }
        let history = c.idle(&key).await;
        assert_eq!(texts(&history), [&run.cue, "pong"]);
        assert_eq!(history["messages"][1]["openclawAbort"].is_object(), aborted);
    }
}

async fn without_admin_only_ones_own_runs_can_be_stopped(gateway: &Deployment) {
    let writer = async |device: &Device| {
        let mut params = connect_params();
        params["scopes"] = json!(["operator.write"]);
        device.handshake(&gateway.any_pod().url(), params).await.0
    };
    let (owner, key) = (Device::generate(), new_session());
    let run = Run::hanging(&key);
    writer(&owner)
        .await
        .request("chat.send", run.params.clone())
        .await;
    run.request(0).await;

    let mut stranger = writer(&Device::generate()).await;
    let send = |name, value| Run::answering(&key, "never").with(name, value).params;
    for (method, params) in [
        ("chat.abort", json!({"runId": run.id})),
        ("chat.abort", json!({"sessionKey": key})),
        ("chat.send", send("message", "/stop")),
        ("chat.send", send("queueMode", "interrupt")),
    ] {
        let response = stranger.request(method, params).await;
        assert_has!(response, {"ok": false, "error": {"message": "unauthorized"}});
    }
    let mut returned = writer(&owner).await;
    let response = returned
        .request("chat.abort", json!({"sessionKey": key}))
        .await;
    assert_has!(response["payload"], {"aborted": true, "runIds": [run.id]});
}

async fn plain_stop_is_a_message(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    let run = client
        .start(Run::answering(&key, "").with("message", "stop"))
        .await;
    client.ends(&run, "final", model::UNSCRIPTED).await;
    assert_eq!(texts(&client.idle(&key).await), ["stop", model::UNSCRIPTED]);
}
