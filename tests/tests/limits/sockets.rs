//! Connections, subscriptions, requests, and the bytes that sockets bring and take.

use claw_protocol::client::{Credential, Error};
use claw_tests::{
    model::{Answer, Script},
    *,
};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_tungstenite::tungstenite::{
    Message,
    protocol::frame::{
        Frame,
        coding::{Data, OpCode},
    },
};

use super::support::{refusal_by, socket};

on_both!(own: subscriptions_past_the_share_are_refused_and_those_within_it_work);

// A tenant's shares of the smallest pod.
const MEMORY: usize = 64 << 20;
const SUBSCRIPTIONS: usize = 1024;
const REQUESTS: usize = 32;
const OUTGOING_BYTES: usize = 4 << 20;

/// Ann and Bob may write, each in a tenant of their own. `admin` prepares sessions in Ann's.
async fn start(plan: Plan, mut config: Value) -> Deployment {
    let token = |name, tenant, scope| json!({"name": name, "token": name, "tenant": tenant, "scopes": [scope]});
    config["gateway"]["auth"]["tokens"] = json!([
        token("ann", "a", "operator.write"),
        token("admin", "a", "operator.admin"),
        token("bob", "b", "operator.write"),
    ]);
    config["gateway"]["limits"]["memoryBytes"] = MEMORY.into();
    plan.config(config).start().await
}

async fn start_one(config: Value) -> Deployment {
    start(Plan::new(Shape::Single), config).await
}

async fn try_connect(pod: &Pod, token: &str) -> Result<Client, Value> {
    let credential = Some(Credential::Token(token.into()));
    let connected = Client::connect(&pod.url(), |it| it.credential = credential).await;
    connected.map_err(|error| match error {
        Error::Refused(refusal) => json!(refusal),
        error => panic!("{error}"),
    })
}

fn used(limit: &str) -> String {
    format!(r#"claw_limit_used_ratio{{limit="{limit}",of="tenant"}}"#)
}

fn waiting(limit: &str) -> String {
    format!(r#"claw_limit_waiting{{limit="{limit}"}}"#)
}

fn refusals(limit: &str) -> String {
    format!(r#"claw_limit_refusals_total{{limit="{limit}"}}"#)
}

fn padded(bytes: usize) -> Value {
    json!({"pad": "x".repeat(bytes)})
}

fn padded_request(bytes: usize) -> String {
    json!({"type": "req", "id": "padded", "method": "health", "params": padded(bytes)}).to_string()
}

#[tokio::test]
async fn a_tenant_gets_its_own_number_of_connections_and_at_most_half_of_the_pods() {
    let limits = json!({"maxConnections": 6});
    let tenants = json!({"entries": {"a": {"maxConnections": 2}}});
    let gateway = start_one(json!({"gateway": {"limits": limits}, "tenants": tenants})).await;
    let pod = gateway.any_pod();
    let mut clients = Vec::new();
    for (token, share) in [("ann", 2), ("bob", 3)] {
        for _ in 0..share {
            clients.push(pod.connect_with(token).await);
        }
        let refused = try_connect(pod, token).await.err().expect("a refusal");
        assert_has(&refused, refusal_by("maxConnections"));
    }
    assert_eq!(pod.metric(&used("maxConnections")).await, 1.0);
    assert_eq!(pod.metric(&refusals("maxConnections")).await, 2.0);
    let neighbour = pod.connect().await;
    neighbour.turn("main", "served").await;
    let refused = try_connect(pod, TOKEN).await.err().expect("a refusal");
    assert_has(&refused, refusal_by("maxConnections"));

    // The terminal chat says why it waits, and gets the place that comes free.
    let (home, script) = (scratch_dir(), Script::new([Answer::text("at last")]));
    let mut command = claw_gateway(home.path());
    let chat =
        Process::spawn(command.args(["chat", "--lines", "--token", "ann", "--url", &pod.url()]));
    chat.write_stdin(&format!("{}\n", script.cue));
    eventually("the reason", async || {
        chat.stderr().contains("maxConnections")
    })
    .await;
    clients.remove(0);
    chat.prints("assistant: at last").await;
}

async fn subscriptions_past_the_share_are_refused_and_those_within_it_work(plan: Plan) {
    const SUBSCRIBE: &str = "sessions.messages.subscribe";
    let gateway = start(plan, json!({})).await;
    let pod = gateway.any_pod();
    let key = |number: usize| json!({"key": format!("s{number}")});
    let mut sockets = [socket(pod, "ann").await, socket(pod, "ann").await];
    for number in 0..SUBSCRIPTIONS {
        assert_has!(sockets[number % 2].request(SUBSCRIBE, key(number)).await, {"ok": true});
    }
    let [mut even, mut odd] = sockets;
    for params in [
        key(SUBSCRIPTIONS),
        json!({"key": "s0", "subscriptionId": "second"}),
    ] {
        assert_has(
            &even.request(SUBSCRIBE, params).await["error"],
            refusal_by("subscriptions"),
        );
    }
    assert_has!(even.request(SUBSCRIBE, key(0)).await, {"ok": true});
    assert_eq!(pod.metric(&used("subscriptions")).await, 1.0);
    assert_eq!(pod.metric(&refusals("subscriptions")).await, 2.0);
    assert_has!(socket(pod, "bob").await.request(SUBSCRIBE, key(0)).await, {"ok": true});

    // Live text arrives for early and late subscriptions, from whichever pod has the run.
    let elsewhere = gateway.pods.last().unwrap();
    let writer = elsewhere.connect_with("ann").await;
    for number in [1, 1015, 1017, 1019, 1021, 1023] {
        let run = writer.hang(&format!("s{number}")).await;
        let event = |state| json!({"event": "chat", "payload": {"runId": run.id, "state": state}});
        assert_eq!(
            text_of(&odd.frame(event("delta")).await["payload"]["message"]),
            "partial"
        );
        run.release();
        odd.frame(event("final")).await;
    }
    // A new connection still follows its whole tenant.
    pod.connect_with("ann").await.turn("other", "seen").await;

    even.request("sessions.messages.unsubscribe", key(0)).await;
    assert_has!(even.request(SUBSCRIBE, key(SUBSCRIPTIONS)).await, {"ok": true});
    drop((even, odd));
    pod.metric_becomes(&used("subscriptions"), 0.0).await;
}

#[tokio::test]
async fn a_large_frame_waits_for_its_tenants_share_until_a_stalled_sender_is_closed() {
    let gateway = start_one(json!({})).await;
    let pod = gateway.any_pod();
    let mut frame = Frame::message(padded_request(1 << 20), OpCode::Data(Data::Text), true);
    frame.header_mut().mask = Some([1, 2, 3, 4]);
    let mut bytes = Vec::new();
    frame.format(&mut bytes).unwrap();
    let mut stalled = socket(pod, "ann").await;
    stalled.send_bytes(&bytes[..100]).await;
    pod.metric_becomes(&used("incomingBytes"), 1.0).await;

    let mut next = socket(pod, "ann").await;
    let id = next.post("health", padded(20_000)).await;
    pod.metric_becomes(&waiting("incomingBytes"), 1.0).await;
    assert_has!(socket(pod, "ann").await.request("health", padded(15_000)).await, {"ok": true});
    assert_has!(socket(pod, "bob").await.request("health", padded(3 << 20)).await, {"ok": true});
    assert_eq!(pod.metric(&waiting("incomingBytes")).await, 1.0);

    assert_eq!(stalled.close_code().await, Some(1008));
    assert_has!(next.response(&id).await, {"ok": true});
    pod.metric_becomes(&used("incomingBytes"), 0.0).await;
}

#[tokio::test]
async fn fragmented_messages_that_do_not_fit_together_are_all_answered() {
    let gateway = start_one(json!({})).await;
    let pod = gateway.any_pod();
    let request = padded_request(1 << 20);
    let send = async |token| {
        let mut socket = socket(pod, token).await;
        let fragments = Vec::from_iter(request.as_bytes().chunks(10_000));
        for (index, fragment) in fragments.iter().enumerate() {
            let kind = if index == 0 {
                Data::Text
            } else {
                Data::Continue
            };
            let is_last = index == fragments.len() - 1;
            let frame = Frame::message(fragment.to_vec(), OpCode::Data(kind), is_last);
            socket.send(Message::Frame(frame)).await;
            if index == 5 {
                socket.send(Message::Ping("in between".into())).await;
            }
            tokio::task::yield_now().await;
        }
        assert_has!(socket.response("padded").await, {"ok": true});
        assert_has!(socket.request("health", json!({})).await, {"ok": true});
    };
    join_all(["ann", "bob"].repeat(5).into_iter().map(send)).await;
    pod.metric_becomes(&used("incomingBytes"), 0.0).await;
}

#[tokio::test]
async fn a_frame_cannot_grow_by_being_parsed_or_echoed() {
    let gateway = start_one(json!({})).await;
    let mut ann = socket(gateway.any_pod(), "ann").await;
    assert_has!(ann.request("health", json!({"x": vec![0; 19_000]})).await, {"ok": true});
    let response = ann.request("health", json!({"x": vec![0; 20_000]})).await;
    assert_has!(response["error"], {"message": "invalid request frame: JSON may hold at most 20000 values"});
    let frame = json!({"type": "req", "id": "x".repeat(5000), "method": "health"});
    ann.send(frame.to_string()).await;
    assert_has!(ann.response("invalid").await["error"], {"code": "INVALID_REQUEST"});
}

#[tokio::test]
async fn requests_past_a_tenants_share_wait_but_an_abort_does_not() {
    let compaction = json!({"keepRecentTokens": 1});
    let gateway = start_one(json!({"agents": {"defaults": {"compaction": compaction}}})).await;
    let pod = gateway.any_pod();
    let (admin, mut ann) = (pod.connect_with("admin").await, socket(pod, "ann").await);
    // A compaction is answered only when the model has finished.
    let summaries = Script::improvised(|_, _| Answer::hanging());
    let keys = Vec::from_iter((0..REQUESTS).map(|number| format!("s{number}")));
    let spare = "spare".to_owned();
    for key in keys.iter().chain([&spare]) {
        ann.request("sessions.create", json!({"key": key})).await;
        admin
            .seed(key, &[format!("{} ", summaries.cue).repeat(20)])
            .await;
        admin.turn(key, "recent").await;
    }
    let mut busy = [ann, socket(pod, "ann").await];
    for (number, key) in keys.iter().enumerate() {
        busy[number % 2]
            .post("sessions.compact", json!({"key": key}))
            .await;
    }
    summaries.request(REQUESTS - 1).await;
    assert_eq!(pod.metric(&used("requestsInFlight")).await, 1.0);

    let mut late = socket(pod, "ann").await;
    assert_has!(late.request("health", json!({})).await, {"ok": true});
    late.post("sessions.compact", json!({"key": spare})).await;
    summaries.request(REQUESTS).await;
    let id = late.post("health", json!({})).await;
    pod.metric_becomes(&waiting("requestsInFlight"), 1.0).await;
    pod.connect_with("bob").await.turn("main", "served").await;
    assert_eq!(pod.metric(&waiting("requestsInFlight")).await, 1.0);

    let aborted = busy[0]
        .request("chat.abort", json!({"sessionKey": keys[0]}))
        .await;
    assert_has!(aborted, {"ok": true, "payload": {"aborted": true}});
    assert_has!(late.response(&id).await, {"ok": true});
    summaries.release();
    pod.metric_becomes(&used("requestsInFlight"), 0.0).await;
}

/// Two responses with this file are more than a tenant's share.
const FILE_BYTES: usize = OUTGOING_BYTES / 2;

async fn fetch(client: &Client, id: &str, bytes: usize) {
    let file = client
        .call("chat.attachment.get", json!({"attachmentId": id}))
        .await;
    assert_eq!(
        file["content"].as_str().unwrap().len(),
        bytes.div_ceil(3) * 4
    );
}

#[tokio::test]
async fn over_its_share_a_tenant_loses_only_the_sockets_that_do_not_read() {
    let gateway = start_one(json!({})).await;
    let pod = gateway.any_pod();
    let file = upload(pod, FILE_BYTES).await;
    let (reader, bob) = (pod.connect_with("ann").await, pod.connect_with("bob").await);

    // Bob does not read either, but stays within his share.
    let reply = "é".repeat(100_000);
    let mut paused = socket(pod, "bob").await;
    paused
        .request("sessions.messages.subscribe", json!({"key": "long"}))
        .await;
    bob.turn("long", &reply).await;

    let mut unread = socket(pod, "ann").await;
    for _ in 0..4 {
        unread
            .post("chat.attachment.get", json!({"attachmentId": file}))
            .await;
    }
    // On a starved machine, the socket may be closed before a scrape sees the share full.
    eventually("the share to be full", async || {
        pod.metric(&used("outgoingBytes")).await > 1.0
            || pod.metric(&refusals("outgoingBytes")).await > 0.0
    })
    .await;
    tokio::join!(
        fetch(&reader, &file, FILE_BYTES),
        reader.turn("main", "served"),
        bob.turn("main", "served"),
    );

    assert!(matches!(unread.close_code().await, None | Some(1008)));
    assert_eq!(pod.metric(&refusals("outgoingBytes")).await, 1.0);
    assert_eq!(pod.metric("claw_slow_clients_total").await, 1.0);
    let ending = paused
        .frame(json!({"event": "chat", "payload": {"state": "final"}}))
        .await;
    assert!(text_of(&ending["payload"]["message"]) == reply);
    pod.metric_becomes(&used("outgoingBytes"), 0.0).await;
}

#[tokio::test]
async fn a_client_that_reads_gets_more_than_the_share_at_once() {
    let gateway = start_one(json!({})).await;
    let pod = gateway.any_pod();
    let (file, ann) = (upload(pod, FILE_BYTES).await, pod.connect_with("ann").await);
    join_all((0..5).map(|_| fetch(&ann, &file, FILE_BYTES))).await;
    fetch(&ann, &upload(pod, OUTGOING_BYTES).await, OUTGOING_BYTES).await;
    assert_eq!(pod.metric(&refusals("outgoingBytes")).await, 0.0);
}

#[tokio::test]
async fn an_event_counts_once_however_many_sockets_wait_for_it() {
    let gateway = start_one(json!({})).await;
    let pod = gateway.any_pod();
    let mut viewers = join_all((0..20).map(|_| socket(pod, "ann"))).await;
    for viewer in &mut viewers {
        viewer
            .request("sessions.messages.subscribe", json!({"key": "main"}))
            .await;
    }
    let reply = "x".repeat(OUTGOING_BYTES / 16);
    pod.connect_with("ann").await.turn("main", &reply).await;
    let used = pod.metric(&used("outgoingBytes")).await;
    assert!(0.0 < used && used < 1.0, "{used}");
    for viewer in &mut viewers {
        let ending = viewer
            .frame(json!({"event": "chat", "payload": {"state": "final"}}))
            .await;
        assert!(text_of(&ending["payload"]["message"]) == reply);
    }
}

/// Returns the id of a text file of Ann's.
async fn upload(pod: &Pod, bytes: usize) -> String {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = http.post(format!("http://{}/attachments", pod.address()));
    let request = request
        .bearer_auth("ann")
        .header("content-type", "text/plain");
    let response = request.body("x".repeat(bytes)).send().await.unwrap();
    let file: Value = response.text().await.unwrap().parse().unwrap();
    file["id"].as_str().expect("an id").to_owned()
}

/// Elsewhere the kernel may take the whole response.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_download_that_nobody_reads_is_closed() {
    const BYTES: usize = 2 << 20;
    let gateway = start_one(json!({})).await;
    let pod = gateway.any_pod();
    let id = upload(pod, BYTES).await;
    let mut stream = tokio::net::TcpStream::connect(pod.address()).await.unwrap();
    let request = format!(
        "GET /attachments/{id} HTTP/1.1\r\nhost: test\r\nauthorization: Bearer ann\r\n\r\n"
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    // Writing to a closed connection fails, and shows the close without reading.
    eventually("the close", async || stream.write_all(b"\n").await.is_err()).await;
    let mut received = Vec::new();
    let _ = stream.read_to_end(&mut received).await;
    assert!(received.starts_with(b"HTTP/1.1 200") && received.len() < BYTES);
}
