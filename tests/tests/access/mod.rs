//! The ways in, and the limits at the door.

mod groups;
mod leavers;
mod limits;
mod oidc;
mod proxy;
mod secrecy;
mod settings;
mod tailscale;
mod tokens;

use claw_tests::*;
use serde_json::{Value, json};

use crate::attachments::image;

type Headers<'a> = &'a [(&'static str, &'a str)];

async fn start(gateway: Value) -> Deployment {
    let plan = Plan::new(Shape::Single).config(json!({"gateway": gateway}));
    plan.start().await
}

/// Asks for admin, and returns the response, whatever it is.
async fn knock(url: &str, headers: Headers<'_>, token: Option<&str>) -> (Socket, Value) {
    let mut socket = Socket::try_open_with(url, headers).await.unwrap();
    let mut params = connect_params();
    params["auth"] = json!({"token": token});
    let response = socket.request("connect", params).await;
    (socket, response)
}

/// The socket of a client that must be let in with this one scope.
async fn enter(url: &str, headers: Headers<'_>, token: Option<&str>, scope: &str) -> Socket {
    let (socket, response) = knock(url, headers, token).await;
    assert_has!(response, {"ok": true, "payload": {"auth": {"scopes": [scope]}}});
    socket
}

/// The error of a client that must be turned away, with `words` in its message.
async fn refusal(url: &str, headers: Headers<'_>, token: Option<&str>, words: &str) -> Value {
    let (mut socket, mut response) = knock(url, headers, token).await;
    let message = response["error"]["message"].as_str().unwrap_or_default();
    assert!(message.contains(words), "no {words:?} in {response}");
    let is_passing = response["error"]["code"] == "UNAVAILABLE";
    assert_eq!(
        socket.close_code().await,
        Some(if is_passing { 1013 } else { 1008 })
    );
    response["error"].take()
}

/// Sends an image to `main`, and returns the path under which history offers it.
async fn upload(socket: &mut Socket) -> String {
    let run = Run::answering("main", "seen").with("attachments", image());
    socket.post("chat.send", run.params.clone()).await;
    socket
        .frame(json!({"event": "chat", "payload": {"state": "final"}}))
        .await;
    let page = socket
        .request("chat.history", json!({"sessionKey": "main"}))
        .await;
    let media = &page["payload"]["messages"][0]["__openclaw"]["media"][0];
    media["url"].as_str().unwrap().into()
}

async fn session_count(socket: &mut Socket) -> Value {
    socket.request("sessions.list", json!({})).await["payload"]["totalCount"].take()
}

/// The status of a GET at the host of a `ws://` URL.
async fn status(url: &str, path: &str, headers: Headers<'_>, token: Option<&str>) -> u16 {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let mut request = http.get(url.replacen("ws", "http", 1) + path);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    request.send().await.unwrap().status().as_u16()
}
