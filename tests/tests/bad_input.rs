//! Each bad request gets its error or close code, stores nothing, and disturbs nobody else.

use claw_tests::*;
use serde_json::json;

on_both!(shared:
    wrong_params_name_the_method,
    broken_frames_leave_the_socket_open,
    a_lone_surrogate_is_refused_under_its_request_id,
    nul_and_long_keys_are_refused_and_nothing_is_stored,
    keys_at_the_limit_and_odd_keys_work,
    a_binary_or_oversize_frame_closes_only_its_own_socket,
);

async fn wrong_params_name_the_method(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    let send = |name: &str, value| Run::answering(&key, "never").with(name, value).params;
    for (method, params) in [
        (
            "chat.send",
            json!({"sessionKey": key, "message": "no idempotency key"}),
        ),
        ("chat.send", json!([key])),
        ("chat.send", json!("text")),
        ("chat.send", send("message", json!(7))),
        ("chat.send", send("surplus", json!(true))),
        ("chat.send", send("queueMode", json!("sideways"))),
        ("chat.send", send("timeoutMs", json!(-1))),
        ("chat.send", send("idempotencyKey", json!(""))),
        ("chat.send", send("sessionKey", json!(""))),
        ("chat.history", json!({})),
        ("chat.history", json!({"sessionKey": key, "limit": 0})),
        ("chat.history", json!({"sessionKey": key, "limit": 1001})),
        ("chat.history", json!({"sessionKey": key, "limit": 1.5})),
        ("chat.history", json!({"sessionKey": key, "offset": -1})),
        ("chat.history", json!({"sessionKey": key, "maxBytes": 1023})),
        ("chat.message.get", json!({"sessionKey": key})),
        ("chat.abort", json!({})),
        ("chat.inject", json!({"sessionKey": key})),
        (
            "chat.inject",
            json!({"sessionKey": key, "message": "a", "content": "b"}),
        ),
        (
            "chat.inject",
            json!({"sessionKey": key, "message": "a", "asSystem": true}),
        ),
        (
            "chat.inject",
            json!({"sessionKey": key, "content": "a", "label": "b"}),
        ),
        ("sessions.patch", json!({"key": key, "label": 7})),
        ("sessions.list", json!({"limit": "ten"})),
    ] {
        let error = client.refused(method, params.clone()).await;
        assert_has!(error, {"code": "INVALID_REQUEST"});
        let named = format!("invalid {method} params");
        assert!(
            error["message"].as_str().unwrap().starts_with(&named),
            "{params}: {error}"
        );
    }
    let blank = client
        .refused("chat.send", send("message", json!(" \n")))
        .await;
    assert_has!(blank, {"code": "INVALID_REQUEST"});
    assert_has!(client.history(&key).await, {"sessionId": null, "messages": []});

    // The largest numbers overflow nothing.
    for offset in [i64::MAX.cast_unsigned(), u64::MAX] {
        let params = json!({"sessionKey": key, "offset": offset});
        match client.request("chat.history", params).await {
            Ok(page) => assert_has!(page, {"messages": []}),
            Err(refusal) => assert_has!(json!(refusal), {"code": "INVALID_REQUEST"}),
        }
    }
    let run = Run::answering(&key, "in time").with("timeoutMs", (1_u64 << 53) - 1);
    let run = client.start(run).await;
    client.ends(&run, "final", "in time").await;
}

async fn broken_frames_leave_the_socket_open(gateway: &Deployment) {
    let mut socket = Socket::connected(&gateway.any_pod().url()).await;
    for json in ["7", "[1,2,3,4]", "[1,2,3,4,5]"] {
        socket.send(json).await;
        assert_has!(socket.response("invalid").await, {"error": {"code": "INVALID_REQUEST"}});
    }
    for frame in [
        "{not json",
        "",
        "null",
        "[]",
        r#"{"type":"req"}"#,
        &"[".repeat(100_000),
    ] {
        socket.send(frame).await;
    }
    let deep = "[".repeat(50_000) + &"]".repeat(50_000);
    for rest in [
        r#""type":"req""#,
        r#""type":"req","method":7"#,
        r#""type":"other","method":"health""#,
        r#""type":"req","method":"connect","params":{}"#,
        &format!(r#""type":"req","method":"chat.send","params":{{"message":{deep}}}"#),
    ] {
        let id = unique("request");
        socket.send(format!(r#"{{"id":"{id}",{rest}}}"#)).await;
        assert_has!(socket.response(&id).await, {"ok": false, "error": {"code": "INVALID_REQUEST"}});
    }
    assert_has!(socket.request("health", json!({})).await, {"ok": true});
}

async fn a_lone_surrogate_is_refused_under_its_request_id(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    let mut socket = Socket::connected(&gateway.any_pod().url()).await;
    let params = json!({"sessionKey": key, "message": "TEXT", "idempotencyKey": "k"});
    let frame = json!({"type": "req", "id": "1", "method": "chat.send", "params": params});
    for text in [r"a\ud83d", r"\uDC00 b", r"\ud83d\ud83e\udd80"] {
        socket.send(frame.to_string().replace("TEXT", text)).await;
        assert_has!(socket.response("1").await, {"error": {"code": "INVALID_REQUEST"}});
    }
    socket
        .send(frame.to_string().replace("TEXT", r"\ud83e\udd80 \\ud83d"))
        .await;
    assert_has!(socket.response("1").await["payload"], {"status": "started"});
    assert_eq!(
        texts(&client.idle(&key).await),
        [r"🦀 \ud83d", model::UNSCRIPTED]
    );
}

async fn nul_and_long_keys_are_refused_and_nothing_is_stored(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    let send = |name: &str, value: &str| Run::answering(&key, "never").with(name, value).params;
    let (nul, long) = (format!("{key}\0"), format!("{key:x<513}"));
    for (method, params) in [
        ("chat.send", send("message", "a\0b")),
        ("chat.send", send("sessionKey", &nul)),
        ("chat.send", send("sessionKey", &long)),
        ("chat.send", send("idempotencyKey", "a\0b")),
        ("chat.send", send("idempotencyKey", &"k".repeat(257))),
        ("chat.inject", json!({"sessionKey": key, "content": "a\0b"})),
        (
            "chat.inject",
            json!({"sessionKey": key, "content": "a", "idempotencyKey": "\0"}),
        ),
        ("chat.history", json!({"sessionKey": nul})),
        ("chat.history", json!({"sessionKey": long})),
        ("chat.abort", json!({"runId": "a\0b"})),
        ("sessions.patch", json!({"key": key, "label": "a\0b"})),
        (
            "sessions.patch",
            json!({"key": key, "label": "l".repeat(513)}),
        ),
        ("sessions.list", json!({"search": "a\0b"})),
        ("sessions.list", json!({"label": "a\0b"})),
        ("sessions.messages.subscribe", json!({"key": long})),
    ] {
        assert_has!(client.refused(method, params).await, {"code": "INVALID_REQUEST"});
    }
    assert_has!(client.call("sessions.list", json!({"search": key})).await, {"sessions": []});
}

async fn keys_at_the_limit_and_odd_keys_work(gateway: &Deployment) {
    let [sender, reader] = gateway.clients().await;
    let longest = format!("{:🦀<512}", new_session());
    let odd = format!("{} *.> %_'; --", new_session());
    for key in [longest, odd] {
        let run = Run::answering(&key, "fine").keyed(&format!("{:🦀<256}", unique("run")));
        let run = sender.start(run).await;
        assert_has!(reader.ends(&run, "final", "fine").await, {"sessionKey": key});
        assert_eq!(texts(&reader.idle(&key).await), [&run.cue, "fine"]);
    }
}

async fn a_binary_or_oversize_frame_closes_only_its_own_socket(gateway: &Deployment) {
    let (pod, key) = (gateway.any_pod(), new_session());
    let bystander = pod.connect().await;
    let run = bystander.hang(&key).await;

    let mut socket = Socket::connected(&pod.url()).await;
    socket.send(b"{}".as_slice()).await;
    assert_eq!(socket.close_code().await, Some(1003));

    let health = r#"{"type":"req","id":"1","method":"health"}"#;
    let padded = |size: usize| health.to_owned() + &" ".repeat(size - health.len());
    let mut socket = Socket::connected(&pod.url()).await;
    socket.send(padded(claw_protocol::MAX_PAYLOAD)).await;
    assert_has!(socket.response("1").await, {"ok": true});
    socket.send(padded(claw_protocol::MAX_PAYLOAD + 1)).await;
    assert_eq!(socket.close_code().await, Some(1009));

    run.release();
    bystander.ends(&run, "final", "partial rest").await;
}
