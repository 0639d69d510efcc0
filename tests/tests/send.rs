//! `chat.send`: streaming, idempotency, the queue and time limits.

use claw_tests::{model::Answer, *};
use futures_util::future::join_all;
use serde_json::json;

on_both!(shared:
    a_reply_streams_to_every_reader_and_is_stored_once,
    the_acknowledgement_comes_before_the_runs_events,
    a_run_outlives_its_sender_and_a_late_joiner_gets_the_text_so_far,
    bare_deltas_add_up_to_the_reply_for_early_and_late_readers,
    a_repeated_key_reports_its_run_and_starts_nothing,
    keys_belong_to_their_session,
    a_send_right_after_a_turn_is_checked_like_any_other,
    a_send_cut_off_before_or_after_it_is_read_is_stored_once,
    followups_wait_and_are_answered_in_order,
    concurrent_sends_take_turns,
    the_queue_holds_twenty_inputs,
    an_interrupt_replaces_the_running_turn_and_keeps_its_text,
    a_timeout_ends_the_run_and_keeps_its_text,
    a_stale_session_id_is_ignored,
);
on_both!(own:
    one_key_sent_everywhere_and_after_a_restart_is_one_message,
    the_default_time_limit_is_a_setting,
    input_and_output_larger_than_a_bus_message_reach_every_pod,
);

async fn a_reply_streams_to_every_reader_and_is_stored_once(gateway: &Deployment) {
    let (clients, key) = (gateway.clients::<3>().await, new_session());
    let answer = Answer::stream()
        .delta("Xin chào, ")
        .hold()
        .delta("世界 ")
        .delta("🦀");
    let run = clients[0].start(Run::new(&key, [answer.finish()])).await;
    for client in &clients {
        client
            .event("chat", json!({"runId": run.id, "state": "delta"}))
            .await;
    }
    run.release();
    for client in &clients {
        let ending = client.ends(&run, "final", "Xin chào, 世界 🦀").await;
        assert_has!(ending, {"sessionKey": key, "stopReason": "stop"});
        assert_eq!(client.streamed(&run), "Xin chào, 世界 🦀");
        let events = client.events("chat", json!({"runId": run.id}));
        assert!(
            events
                .iter()
                .map(|event| event["seq"].as_u64().unwrap())
                .is_sorted()
        );
        for (stream, data) in [
            ("lifecycle", json!({"phase": "start"})),
            ("assistant", json!({"text": "Xin chào, 世界 🦀"})),
            ("lifecycle", json!({"phase": "end"})),
        ] {
            client
                .event(
                    "agent",
                    json!({"runId": run.id, "stream": stream, "data": data}),
                )
                .await;
        }
    }
    assert_has!(clients[1].history(&key).await["messages"], [
        {"role": "user", "content": run.cue, "idempotencyKey": format!("{}:user", run.id)},
        {"role": "assistant", "content": [{"text": "Xin chào, 世界 🦀"}], "__openclaw": {"runId": run.id}},
    ]);

    let next = clients[2].turn(&key, "again").await;
    let prompt = texts(&next.request(0).await.body);
    assert!(prompt.ends_with(&[
        run.cue.clone(),
        "Xin chào, 世界 🦀".into(),
        next.cue.clone()
    ]));
}

async fn the_acknowledgement_comes_before_the_runs_events(gateway: &Deployment) {
    let mut socket = Socket::connected(&gateway.any_pod().url()).await;
    for _ in 0..20 {
        let run = Run::answering(&new_session(), "quick");
        socket.post("chat.send", run.params.clone()).await;
        let first = socket.frame(json!({"payload": {"runId": run.id}})).await;
        assert_has!(first, {"type": "res", "payload": {"status": "started"}});
        socket
            .frame(json!({"payload": {"runId": run.id, "state": "final"}}))
            .await;
    }
}

async fn a_run_outlives_its_sender_and_a_late_joiner_gets_the_text_so_far(gateway: &Deployment) {
    let ([sender], key) = (gateway.clients().await, new_session());
    let run = sender.hang(&key).await;
    drop(sender);
    let joiners = gateway.clients::<3>().await;
    for joiner in &joiners {
        assert_has!(joiner.history(&key).await, {
            "inFlightRun": {"runId": run.id, "text": "partial"},
            "sessionInfo": {"hasActiveRun": true},
        });
    }
    run.release();
    for joiner in &joiners {
        joiner.ends(&run, "final", "partial rest").await;
        assert_has!(joiner.history(&key).await, {"inFlightRun": null});
    }
}

async fn a_repeated_key_reports_its_run_and_starts_nothing(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let run = a.hang(&key).await;
    assert_has!(b.send(&run).await, {"runId": run.id, "status": "in_flight"});
    run.release();
    b.ending(&run.id).await;
    assert_has!(b.send(&run).await, {"runId": run.id, "status": "ok"});

    let other_text = Run::answering(&key, "never").keyed(&run.id);
    let conflict = b.refused("chat.send", other_text.params.clone()).await;
    assert_has!(conflict, {"code": "INVALID_REQUEST", "details": {"reason": "chat-request-conflict"}});
    assert_eq!(texts(&a.idle(&key).await), [&run.cue, "partial rest"]);
    assert_eq!((run.requests().len(), other_text.requests().len()), (1, 0));
}

/// A pod that has just seen the session fall idle tries to commit without reading it.
async fn a_send_right_after_a_turn_is_checked_like_any_other(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    let first = client.turn(&key, "one").await;
    let second = client.turn(&key, "two").await;
    assert_has!(client.send(&first).await, {"runId": first.id, "status": "ok"});

    let third = client.turn(&key, "three").await;
    let never = || Run::answering(&key, "never");
    let refusal = async |run: Run| client.refused("chat.send", run.params).await;
    assert_has!(refusal(never().keyed(&second.id)).await, {"details": {"reason": "chat-request-conflict"}});

    let fourth = client.turn(&key, "four").await;
    let stale = never().with("expectedLeafEntryId", "gone");
    assert_has!(refusal(stale).await, {"code": "INVALID_REQUEST"});

    let set_policy = async |policy| {
        let params = json!({"key": key, "sendPolicy": policy});
        client.call("sessions.patch", params).await
    };
    set_policy("deny").await;
    assert_has!(refusal(never()).await, {"details": {"reason": "send-policy"}});
    set_policy("allow").await;
    let fifth = client.turn(&key, "five").await;

    let turns = [first, second, third, fourth, fifth];
    let said = turns.iter().zip(["one", "two", "three", "four", "five"]);
    let expected = Vec::from_iter(said.flat_map(|(run, reply)| [run.cue.as_str(), reply]));
    assert_eq!(texts(&client.idle(&key).await), expected);
}

async fn keys_belong_to_their_session(gateway: &Deployment) {
    let ([client], id) = (gateway.clients().await, unique("run"));
    for text in ["one", "two"] {
        let key = new_session();
        let run = client.start(Run::answering(&key, text).keyed(&id)).await;
        client
            .event("chat", json!({"sessionKey": key, "state": "final"}))
            .await;
        assert_eq!(texts(&client.idle(&key).await), [&run.cue, text]);
    }
}

async fn one_key_sent_everywhere_and_after_a_restart_is_one_message(plan: Plan) {
    let (mut gateway, key) = (plan.start().await, new_session());
    let busy = Answer::failure(503, "busy");
    let run = Run::new(&key, [busy.clone(), busy, Answer::text("pong")]);
    let clients = gateway.clients::<6>().await;
    let acks = join_all(clients.iter().map(|client| client.send(&run))).await;
    assert_eq!(
        acks.iter().filter(|ack| ack["status"] == "started").count(),
        1
    );
    clients[0].ends(&run, "final", "pong").await;

    gateway.restart().await;
    let [client] = gateway.clients().await;
    assert_has!(client.send(&run).await, {"status": "ok"});
    assert_eq!(texts(&client.idle(&key).await), [&run.cue, "pong"]);
    assert_eq!(run.requests().len(), 3);

    let run = client.start(run.keyed("another")).await;
    assert_eq!(
        texts(&client.idle(&key).await),
        [&run.cue, "pong", &run.cue, "pong"]
    );
}

async fn a_send_cut_off_before_or_after_it_is_read_is_stored_once(gateway: &Deployment) {
    for lost in [Direction::ToServer, Direction::ToClient] {
        let ([client], key) = (gateway.clients().await, new_session());
        client
            .call("sessions.messages.subscribe", json!({"key": key}))
            .await;
        let relay = Relay::to(&gateway.any_pod().address()).await;
        let mut socket = Socket::connected(&format!("ws://{}", relay.address())).await;
        let run = Run::answering(&key, "pong");
        relay.lose(lost);
        socket.post("chat.send", run.params.clone()).await;
        match lost {
            Direction::ToServer => relay.has_lost_bytes().await,
            Direction::ToClient => drop(run.request(0).await),
        }
        relay.cut();

        let is_new = client.send(&run).await["status"] == "started";
        assert_eq!(is_new, lost == Direction::ToServer);
        let history = client.idle(&key).await;
        assert_eq!(texts(&history), [&run.cue, "pong"]);
        for message in items(&history["messages"]) {
            let live = json!({"messageId": id_of(message), "message": {"role": message["role"]}});
            client.event("session.message", live).await;
        }
    }
}

async fn followups_wait_and_are_answered_in_order(gateway: &Deployment) {
    let ([a, b, c], key) = (gateway.clients().await, new_session());
    let first = a.hang(&key).await;
    let second = b.start(Run::answering(&key, "two")).await;
    let third = c
        .start(Run::answering(&key, "three").with("queueMode", "followup"))
        .await;
    let waiting = a.history(&key).await;
    assert_eq!(texts(&waiting), [first.cue.as_str()]);
    assert_has!(waiting["pendingInputs"], {"total": 2, "items": [
        {"runId": second.id, "state": "queued", "message": {"content": second.cue}},
        {"runId": third.id, "state": "queued"},
    ]});
    b.turn(&new_session(), "other sessions go on").await;
    assert!(second.requests().is_empty());

    first.release();
    a.ends(&second, "final", "two").await;
    a.ends(&third, "final", "three").await;
    let expected = [
        &first.cue,
        "partial rest",
        &second.cue,
        "two",
        &third.cue,
        "three",
    ];
    assert_eq!(texts(&a.idle(&key).await), expected);
}

async fn concurrent_sends_take_turns(gateway: &Deployment) {
    let (clients, key) = (gateway.clients::<3>().await, new_session());
    let send_five = async |client: &Client| {
        let mut runs = Vec::new();
        for _ in 0..5 {
            runs.push(client.start(Run::answering(&key, "done")).await);
        }
        runs
    };
    let sent = join_all(clients.iter().map(send_five)).await;
    let stored = texts(&clients[0].idle(&key).await);
    assert_eq!(stored.len(), 30);
    for runs in &sent {
        let place = |run: &Run| stored.iter().position(|text| *text == run.cue).unwrap();
        assert!(runs.iter().map(place).is_sorted());
        for run in runs {
            let [request] = &run.requests()[..] else {
                panic!("not exactly one request");
            };
            assert!(texts(&request.body).ends_with(&stored[..=place(run)]));
            assert_eq!(stored[place(run) + 1], "done");
            clients[0].ends(run, "final", "done").await;
        }
    }
}

async fn the_queue_holds_twenty_inputs(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let first = a.hang(&key).await;
    let mut queued = Vec::new();
    for _ in 0..20 {
        queued.push(b.start(Run::answering(&key, "done")).await);
    }
    let last = Run::answering(&key, "at last");
    assert_has!(a.refused("chat.send", last.params.clone()).await, {"retryable": true});
    assert_has!(a.send(&queued[0]).await, {"status": "in_flight"});

    first.release();
    a.ending(&first.id).await;
    let last = a.start(last).await;
    a.ends(&last, "final", "at last").await;
    assert_has!(a.idle(&key).await, {"totalMessages": 44});
}

async fn an_interrupt_replaces_the_running_turn_and_keeps_its_text(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let first = a.hang(&key).await;
    let second = Run::answering(&key, "instead").with("queueMode", "interrupt");
    assert_has!(b.send(&second).await, {"status": "started", "interruptedActiveRun": true});
    assert_has!(a.ends(&first, "aborted", "partial").await, {"stopReason": "aborted"});
    first.disconnected(0).await;
    a.ends(&second, "final", "instead").await;
    assert_eq!(
        texts(&b.idle(&key).await),
        [&first.cue, "partial", &second.cue, "instead"]
    );
}

async fn a_timeout_ends_the_run_and_keeps_its_text(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let run = a.start(Run::hanging(&key).with("timeoutMs", 4000)).await;
    assert_has!(b.ending(&run.id).await, {"state": "error", "errorKind": "timeout"});
    run.disconnected(0).await;
    assert_eq!(texts(&b.idle(&key).await), [&run.cue, "partial"]);
    b.turn(&key, "the session is free").await;
}

async fn the_default_time_limit_is_a_setting(plan: Plan) {
    let config = json!({"agents": {"defaults": {"timeoutSeconds": 1}}});
    let gateway = plan.config(config).start().await;
    let [client] = gateway.clients().await;
    let run = client
        .start(Run::new(&new_session(), [Answer::silent()]))
        .await;
    assert_has!(client.ending(&run.id).await, {"state": "error", "errorKind": "timeout"});
}

async fn a_stale_session_id_is_ignored(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    client.turn(&key, "first").await;
    let id = client.history(&key).await["sessionId"].take();
    for claimed in [id.clone(), json!("stale")] {
        let run = client
            .start(Run::answering(&key, "next").with("sessionId", claimed))
            .await;
        client.ends(&run, "final", "next").await;
    }
    assert_has!(client.history(&key).await, {"sessionId": id, "totalMessages": 6});
}

async fn input_and_output_larger_than_a_bus_message_reach_every_pod(plan: Plan) {
    let model =
        json!({"baseUrl": "${MODEL_URL}", "models": [{"id": "m", "contextWindow": 10_000_000}]});
    let config =
        json!({"models": {"providers": {"p": model}}, "agents": {"defaults": {"model": "p/m"}}});
    let (gateway, key) = (plan.config(config).start().await, new_session());
    let clients = gateway.clients::<3>().await;
    let large = "0123456789".repeat(120_000);
    let pieces = (0..12).fold(Answer::stream(), |it, _| it.delta(&large[..100_000]));
    let run = Run::new(&key, [pieces.finish()]);
    let message = format!("{large} {}", run.cue);
    let run = clients[0]
        .start(run.with("message", message.as_str()))
        .await;
    for client in &clients {
        assert!(text_of(&client.ending(&run.id).await["message"]) == large);
    }
    assert!(texts(&run.request(0).await.body).last() == Some(&message));

    let ids = clients[0].seed(&key, &[&large]).await;
    for client in &clients {
        let note = client.ending(&format!("inject-{}", ids[0])).await;
        assert!(text_of(&note["message"]) == large);
    }
}

async fn bare_deltas_add_up_to_the_reply_for_early_and_late_readers(gateway: &Deployment) {
    let url = gateway.any_pod().url();
    let connect = || {
        Client::connect(&url, |it| {
            it.caps = vec![claw_protocol::capability::DELTA_ONLY]
        })
    };
    let ([sender], early) = (gateway.clients().await, connect().await.unwrap());
    let run = sender.hang(&new_session()).await;
    early
        .event("chat", json!({"runId": run.id, "state": "delta"}))
        .await;
    let late = connect().await.unwrap();
    run.release();
    for (reader, expected) in [
        (early, json!([["partial", null], [" rest", null]])),
        (late, json!([["partial rest", true]])),
    ] {
        reader.ends(&run, "final", "partial rest").await;
        let deltas = reader.events("chat", json!({"runId": run.id, "state": "delta"}));
        assert!(deltas.iter().all(|delta| delta["message"].is_null()));
        assert_eq!(
            json!(Vec::from_iter(
                deltas
                    .iter()
                    .map(|delta| [&delta["deltaText"], &delta["replace"]])
            )),
            expected
        );
        assert!(
            reader
                .events("agent", json!({"stream": "assistant"}))
                .is_empty()
        );
    }
}

on_both!(shared: openclaws_terminal_client_gets_a_delta_before_a_run_starts);

/// That client passes over `status` events, and stays busy after an instant reply if the lifecycle's start comes first.
async fn openclaws_terminal_client_gets_a_delta_before_a_run_starts(gateway: &Deployment) {
    for (client_id, first) in [
        (
            "openclaw-tui",
            json!({"event": "chat", "payload": {"state": "delta", "deltaText": ""}}),
        ),
        (
            "test",
            json!({"event": "agent", "payload": {"data": {"phase": "start"}}}),
        ),
    ] {
        let (mut socket, mut params) = (
            Socket::open(&gateway.any_pod().url()).await,
            connect_params(),
        );
        params["client"]["id"] = client_id.into();
        assert_has!(socket.request("connect", params).await, {"ok": true});
        let run = Run::answering(&new_session(), "instant");
        socket.request("chat.send", run.params.clone()).await;
        assert_has(
            &socket.frame(json!({"payload": {"runId": run.id}})).await,
            first,
        );
        let ending = socket
            .frame(json!({"payload": {"runId": run.id, "state": "final"}}))
            .await;
        assert_eq!(text_of(&ending["payload"]["message"]), "instant");
    }
}
