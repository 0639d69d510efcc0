//! Stands in front of the `emulate` package, and adds what that lacks: Socket Mode, guests, and limits on rates and sizes.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{self, Request, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use claw_tests::*;
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::derive_accept_key, protocol::Role},
};

pub const BOT: &str = "claw";
pub const APP_TOKEN: &str = "xapp-secret";
pub const MEMBERS: [&str; 8] = [
    BOT, "ann", "bob", "cy", "nick", "guest", "outsider", "robot",
];

pub struct StandIn {
    pub url: String,
    emulator_url: String,
    http: reqwest::Client,
    pub state: Mutex<Seen>,
    _emulator: Process,
}

#[derive(Default)]
pub struct Seen {
    /// What Slack would have refused, or what would have pinged somebody.
    pub faults: Vec<String>,
    pub ephemeral: Vec<Value>,
    pub sockets: Vec<mpsc::UnboundedSender<Value>>,
    pub acknowledged: HashSet<String>,
    /// The next post with this text gets 429.
    pub limit_post_of: Option<String>,
    /// The next post with this text arrives, and is never answered.
    pub swallow_post_of: Option<String>,
    allowed_at: HashMap<String, Instant>,
}

impl StandIn {
    pub async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, port) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Port::reserve(),
        );
        let mut node = Command::new("node");
        node.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("browser"));
        let emulator = Process::spawn(
            node.args(["slack-emulator.js", &port.number(), &url])
                .args(MEMBERS),
        );
        emulator.prints("ready").await;
        let stand_in = Arc::new(Self {
            url,
            emulator_url: format!("http://{}", port.address()),
            http: reqwest::Client::builder()
                .no_proxy()
                .pool_max_idle_per_host(0)
                .build()
                .unwrap(),
            state: Mutex::default(),
            _emulator: emulator,
        });
        let routes = Router::new()
            .route("/api/{method}", post(api))
            .route("/link", get(link))
            .fallback(pass_on);
        let routes = routes.with_state(stand_in.clone());
        tokio::spawn(async move { axum::serve(listener, routes).await });
        stand_in
    }

    /// Calls the emulator itself, as a member.
    pub async fn call(&self, member: &str, method: &str, arguments: Value) -> Value {
        let request = self
            .http
            .post(format!("{}/api/{method}", self.emulator_url));
        let answer: Value = request
            .bearer_auth(member)
            .json(&arguments)
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        assert_eq!(answer["ok"], true, "{method}: {answer}");
        answer
    }
}

impl Seen {
    fn check(&mut self, method: &str, form: &HashMap<String, String>) {
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        let rate = match method {
            "chat.postMessage" => Some((format!("{method} {}", field("channel")), 1000)),
            "chat.update" | "chat.delete" => Some((method.to_owned(), 1200)),
            _ => None,
        };
        let mut faults = Vec::new();
        if let Some((name, millis)) = rate {
            let allowed_at = self
                .allowed_at
                .insert(name, Instant::now() + Duration::from_millis(millis));
            faults.push((allowed_at.is_some_and(|at| Instant::now() < at), "too soon"));
        }
        let pings = |text: &str| ["<!", "<@"].iter().any(|it| text.contains(it));
        faults.extend([
            (field("text").len() > 4000, "too long"),
            (
                pings(field("text")) || field("link_names") == "true" || field("parse") == "full",
                "pings",
            ),
            (
                method == "chat.postMessage"
                    && [field("unfurl_links"), field("unfurl_media")] != ["false"; 2],
                "unfurls",
            ),
        ]);
        for block in serde_json::from_str::<Vec<Value>>(field("blocks")).unwrap_or_default() {
            if let Some(text) = block["text"]["text"].as_str() {
                faults.extend([
                    (
                        !(1..=3000).contains(&text.chars().count()),
                        "a block's size",
                    ),
                    (
                        pings(text) || (block["text"]["verbatim"] != true && text.contains('@')),
                        "a block pings",
                    ),
                ]);
            }
        }
        let found = faults.into_iter().filter(|it| it.0);
        self.faults
            .extend(found.map(|(_, fault)| format!("{method}: {fault}")));
    }
}

async fn api(
    State(slack): State<Arc<StandIn>>,
    extract::Path(method): extract::Path<String>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let as_query = reqwest::Url::parse(&format!("{}/?{body}", slack.url)).unwrap();
    let form: HashMap<String, String> = as_query.query_pairs().into_owned().collect();
    let token = if method == "apps.connections.open" {
        APP_TOKEN
    } else {
        BOT
    };
    if headers["authorization"] != format!("Bearer {token}") {
        return Json(json!({"ok": false, "error": "invalid_auth"})).into_response();
    }
    if token == APP_TOKEN {
        return Json(json!({"ok": true, "url": slack.url.replace("http", "ws") + "/link"}))
            .into_response();
    }
    let is_chosen = |text: &mut String| {
        method == "chat.postMessage"
            && form["text"] == *text
            && !form["blocks"].contains("action_id")
    };
    let is_swallowed = {
        let mut seen = slack.state.lock();
        seen.check(&method, &form);
        if seen.limit_post_of.take_if(is_chosen).is_some() {
            let until = Instant::now() + Duration::from_secs(4);
            seen.allowed_at
                .insert(format!("{method} {}", form["channel"]), until);
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "4")]).into_response();
        }
        if method == "chat.postEphemeral" {
            seen.ephemeral.push(json!(form));
        }
        seen.swallow_post_of.take_if(is_chosen).is_some()
    };
    let request = slack
        .http
        .post(format!("{}/api/{method}", slack.emulator_url));
    let mut answer: Value = request
        .bearer_auth(BOT)
        .form(&form)
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    if is_swallowed {
        std::future::pending::<()>().await;
    }
    match answer["user"]["name"].as_str() {
        Some("guest") => answer["user"]["is_restricted"] = true.into(),
        Some("robot") => answer["user"]["is_bot"] = true.into(),
        Some("outsider") => answer["user"]["team_id"] = "T0THER".into(),
        _ => {}
    }
    Json(answer).into_response()
}

/// Uploads and downloads.
async fn pass_on(
    State(slack): State<Arc<StandIn>>,
    head: axum::http::request::Parts,
    body: Bytes,
) -> Response {
    let request = slack
        .http
        .request(head.method, format!("{}{}", slack.emulator_url, head.uri));
    let response = request
        .headers(head.headers)
        .body(body)
        .send()
        .await
        .unwrap();
    (response.status(), response.bytes().await.unwrap()).into_response()
}

async fn link(State(slack): State<Arc<StandIn>>, mut request: Request) -> Response {
    let key = derive_accept_key(request.headers()["sec-websocket-key"].as_bytes());
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let stream = hyper_util::rt::TokioIo::new(upgrade.await.unwrap());
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Server, None).await;
        let (sender, mut envelopes) = mpsc::unbounded_channel();
        sender.send(json!({"type": "hello"})).unwrap();
        slack.state.lock().sockets.push(sender);
        loop {
            tokio::select! {
                Some(envelope) = envelopes.recv() => drop(socket.send(Message::text(envelope.to_string())).await),
                frame = socket.next() => match frame {
                    Some(Ok(Message::Text(json))) => {
                        let answer: Value = serde_json::from_str(&json).unwrap();
                        slack.state.lock().acknowledged.insert(answer["envelope_id"].as_str().unwrap().to_owned());
                    }
                    Some(Ok(_)) => {}
                    _ => return,
                },
            }
        }
    });
    let headers = [
        ("connection", "upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-accept", key.as_str()),
    ];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}
