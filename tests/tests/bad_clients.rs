//! Clients that say nothing, or read nothing.

use claw_tests::{model::Answer, *};
use serde_json::json;
use tokio::{io::AsyncReadExt, net::TcpStream};

on_both!(own: a_viewer_that_stops_reading_holds_nobody_up_and_sees_no_gap);

#[tokio::test]
async fn silent_strangers_are_closed_while_an_idle_client_gets_ticks_and_pings() {
    let gateway = Plan::new(Shape::Single).start().await;
    let pod = gateway.any_pod();
    let mut idle = Socket::connected(&pod.url()).await;
    let mut without_connect = Socket::open(&pod.url()).await;
    let mut without_http = TcpStream::connect(pod.address()).await.unwrap();

    assert_eq!(without_connect.close_code().await, Some(1000));
    let mut answer = Vec::new();
    let _ = patiently("the TCP close", without_http.read_to_end(&mut answer)).await;

    let (mut pinged, mut ticked) = (false, false);
    patiently("a tick and a ping", async {
        while !(pinged && ticked) {
            let message = idle.message().await.expect("an open socket");
            pinged |= message.is_ping();
            ticked |= message.is_text() && message.to_string().contains(r#""event":"tick""#);
        }
    })
    .await;
}

async fn a_viewer_that_stops_reading_holds_nobody_up_and_sees_no_gap(plan: Plan) {
    let (gateway, key) = (plan.start().await, new_session());
    let pod = gateway.any_pod();
    let (fast, mut slow) = (pod.connect().await, Socket::connected(&pod.url()).await);
    let piece = "0123456789".repeat(5_000);
    let answer = (0..20).fold(Answer::stream(), |it, _| it.delta(&piece).pause(80));
    let run = fast.start(Run::new(&key, [answer.finish()])).await;
    let whole = piece.repeat(20);
    assert!(text_of(&fast.ending(&run.id).await["message"]) == whole);
    assert!(fast.streamed(&run) == whole);

    let mut shown = String::new();
    loop {
        let event = slow.frame(json!({"event": "chat"})).await["payload"].take();
        if event["replace"] == true {
            shown.clear();
        }
        shown += event["deltaText"].as_str().unwrap_or_default();
        match event["state"].as_str() {
            Some("delta") => assert!(shown == text_of(&event["message"])),
            Some("final") => return assert!(text_of(&event["message"]) == whole),
            _ => {}
        }
    }
}

#[tokio::test]
async fn a_client_that_overfills_its_buffer_is_closed() {
    is_closed_with_unread_megabytes(70).await;
}

#[tokio::test]
async fn a_client_that_takes_no_bytes_for_long_is_closed() {
    is_closed_with_unread_megabytes(30).await;
}

async fn is_closed_with_unread_megabytes(count: usize) {
    let (gateway, key) = (Plan::new(Shape::Single).start().await, new_session());
    let pod = gateway.any_pod();
    let bystander = pod.connect().await;
    let ids = bystander.seed(&key, &["x".repeat(1_000_000)]).await;

    let mut slow = Socket::connected(&pod.url()).await;
    for _ in 0..count {
        let params = json!({"sessionKey": key, "messageId": ids[0]});
        slow.post("chat.message.get", params).await;
    }
    pod.metric_becomes("claw_slow_clients_total", 1.0).await;
    assert!(matches!(slow.close_code().await, None | Some(1008)));
    pod.metric_becomes("claw_connections", 1.0).await;
    bystander.turn(&new_session(), "unaffected").await;
}
