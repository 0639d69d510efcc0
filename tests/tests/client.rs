//! The client library, against a stand-in that does what a healthy gateway would not.

use std::time::Duration;

use claw_protocol::client::{Client, Closed, Error, Events, Options};
use claw_tests::patiently;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::{WebSocketStream, accept_async, tungstenite::protocol::CloseFrame};

struct StandIn(WebSocketStream<TcpStream>);

impl StandIn {
    async fn connected(tick_millis: u64) -> (Self, Client, Events) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let options = Options::new(format!("ws://{}", listener.local_addr().unwrap()), None);
        let greet = async {
            let mut server = Self(
                accept_async(listener.accept().await.unwrap().0)
                    .await
                    .unwrap(),
            );
            server
                .emit("connect.challenge", json!({"nonce": "n"}))
                .await;
            let connect = server.request().await;
            server
                .answer(&connect, json!({"policy": {"tickIntervalMs": tick_millis}}))
                .await;
            server
        };
        let (server, connection) = tokio::join!(greet, Client::connect(&options));
        let (client, events) = connection.unwrap();
        (server, client, events)
    }

    async fn request(&mut self) -> Value {
        let message = patiently("a request", self.0.next())
            .await
            .unwrap()
            .unwrap();
        serde_json::from_str(message.to_text().unwrap()).unwrap()
    }

    async fn answer(&mut self, request: &Value, payload: Value) {
        let frame = json!({"type": "res", "id": request["id"], "ok": true, "payload": payload});
        self.0.send(frame.to_string().into()).await.unwrap();
    }

    async fn emit(&mut self, event: &str, payload: Value) {
        let frame = json!({"type": "event", "event": event, "payload": payload});
        self.0.send(frame.to_string().into()).await.unwrap();
    }
}

#[tokio::test]
async fn answers_find_their_calls_in_any_order_and_a_late_one_is_dropped() {
    let (mut server, client, _events) = StandIn::connected(30_000).await;
    let late = client
        .call_within(Duration::from_millis(10), "late", json!({}))
        .await;
    assert!(matches!(late, Err(Error::Timeout(_))));
    let answer_out_of_order = async {
        let requests = [
            server.request().await,
            server.request().await,
            server.request().await,
        ];
        for index in [0, 2, 1] {
            server
                .answer(&requests[index], requests[index]["method"].clone())
                .await;
        }
    };
    let (a, b, ()) = tokio::join!(
        client.call("a", json!({})),
        client.call("b", json!({})),
        answer_out_of_order
    );
    assert_eq!((a.unwrap(), b.unwrap()), (json!("a"), json!("b")));
}

#[tokio::test]
async fn missed_ticks_end_the_connection_and_its_calls() {
    let (_server, client, mut events) = StandIn::connected(50).await;
    let call = client.call("health", json!({})).await;
    assert!(matches!(call, Err(Error::Closed(Closed::Silent))));
    assert_eq!(events.next().await, Err(Closed::Silent));
}

#[tokio::test]
async fn the_close_code_comes_after_the_last_event() {
    let (mut server, client, mut events) = StandIn::connected(30_000).await;
    server.emit("shutdown", json!({})).await;
    let (code, reason) = (1012, "restart".to_owned());
    let frame = CloseFrame {
        code: code.into(),
        reason: reason.as_str().into(),
    };
    server.0.close(Some(frame)).await.unwrap();
    let closed = Closed::ByGateway { code, reason };
    assert_eq!(client.closed().await, closed);
    assert_eq!(events.next().await.unwrap().name, "shutdown");
    assert_eq!(events.next().await, Err(closed));
}

#[tokio::test]
async fn dropping_the_client_closes_the_socket() {
    let (mut server, client, mut events) = StandIn::connected(30_000).await;
    drop(client);
    assert!(
        patiently("the close", server.0.next())
            .await
            .unwrap()
            .unwrap()
            .is_close()
    );
    assert_eq!(events.next().await, Err(Closed::Dropped));
}
