//! The OpenAI-compatible API.

mod conversations;
mod faults;
mod requests;
mod sdks;
mod tools;

use claw_tests::model::{Answer, Script};
use claw_tests::*;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

const SESSION: &str = "x-openclaw-session-key";
const KEY: &str = "idempotency-key";
const PNG_URL: &str = "data:image/png;base64,iVBORw0KGgogYW5kIGl0cyBwaXhlbHM=";

/// Each user has write scope, a tenant of their own, and their name as their token. Each agent has its API's name.
fn config() -> Value {
    let provider = |api| json!({"api": api, "baseUrl": "${MODEL_URL}", "models": [{"id": "m", "input": ["text", "image"]}]});
    let mut tokens = Vec::from_iter(
        ["ann", "bob", "busy", "poor"].map(|name| json!({"name": name, "token": name})),
    );
    tokens.push(json!({"name": "guest", "token": "guest", "scopes": ["operator.read"]}));
    json!({
        "gateway": {"http": {"endpoints": {"chatCompletions": {"enabled": true}}}, "auth": {"tokens": tokens}},
        "models": {"providers": {
            "gpt": provider("openai-completions"), "claude": provider("anthropic-messages"), "new": provider("openai-responses"),
        }},
        "agents": {
            "defaults": {"model": "gpt/m"},
            "list": [{"id": "main", "default": true}, {"id": "messages", "model": "claude/m"}, {"id": "responses", "model": "new/m"}],
        },
        "tenants": {"entries": {"busy": {"maxConcurrentRuns": 1}, "poor": {"dailyTokenBudget": 5}}},
        "tools": {"alsoAllow": ["exec"], "exec": {"ask": "always", "tenants": ["*"]}},
    })
}

/// Three pods, for the tests that do them no harm.
async fn cluster() -> &'static Deployment {
    static SHARED: OnceCell<Deployment> = OnceCell::const_new();
    SHARED
        .get_or_init(|| Plan::new(Shape::Cluster).config(config()).start())
        .await
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn assistant(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn weather_tool() -> Value {
    json!([{"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}}])
}

/// The texts that the model was sent, after the system prompt.
fn prompt(request: &model::Request) -> Vec<String> {
    items(&request.body["messages"])[1..]
        .iter()
        .map(text_of)
        .collect()
}

fn last_prompt(script: &Script) -> Vec<String> {
    prompt(&script.requests().pop().unwrap())
}

/// Answers "a0", "a1" and so on.
fn counting() -> Script {
    Script::new((0..20).map(|it| Answer::text(&format!("a{it}"))))
}

/// A request of Ann's.
#[derive(Clone)]
struct Ask {
    token: &'static str,
    headers: Vec<(&'static str, String)>,
    body: Value,
}

impl Ask {
    fn new(messages: impl IntoIterator<Item = Value>) -> Self {
        let body = json!({"model": "openclaw", "messages": Vec::from_iter(messages)});
        Self {
            token: "ann",
            headers: Vec::new(),
            body,
        }
    }

    fn of(script: &Script) -> Self {
        Self::new([user(&script.cue)])
    }

    fn saying(&self, messages: impl IntoIterator<Item = Value>) -> Self {
        self.clone().with("messages", Vec::from_iter(messages))
    }

    fn by(self, token: &'static str) -> Self {
        Self { token, ..self }
    }

    fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.body[field] = value.into();
        self
    }

    fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    /// Returns once the response's head is there. The request goes on by itself until then.
    fn send(&self, pod: &Pod) -> impl Future<Output = reqwest::Response> + use<> {
        let mut request = request(pod, reqwest::Method::POST, "chat/completions", self.token)
            .body(self.body.to_string());
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        async move { patiently("a response", request.send()).await.unwrap() }
    }

    async fn completion(&self, gateway: &Deployment) -> Value {
        let (status, body) = read(self.send(gateway.any_pod()).await).await;
        assert_eq!(status, 200, "{body}");
        body
    }

    async fn answer(&self, gateway: &Deployment) -> String {
        text_of(&self.completion(gateway).await["choices"][0]["message"])
    }

    async fn is_refused(
        &self,
        gateway: &Deployment,
        status: u16,
        words: &str,
    ) -> reqwest::header::HeaderMap {
        let response = self.send(gateway.any_pod()).await;
        let (headers, (found, body)) = (response.headers().clone(), read(response).await);
        let message = body["error"]["message"].as_str().unwrap_or_default();
        assert!(
            found == status && message.contains(words),
            "{found} {body}, not {status} {words}"
        );
        headers
    }

    async fn stream(&self, pod: &Pod) -> Events {
        let response = self.clone().with("stream", true).send(pod).await;
        assert_eq!(response.status(), 200);
        Events {
            response,
            received: Vec::new(),
        }
    }
}

fn request(pod: &Pod, method: reqwest::Method, path: &str, token: &str) -> reqwest::RequestBuilder {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    http.request(method, format!("http://{}/v1/{path}", pod.address()))
        .bearer_auth(token)
}

async fn read(response: reqwest::Response) -> (u16, Value) {
    let status = response.status().as_u16();
    let bytes = patiently("a body", response.bytes()).await.unwrap();
    (status, serde_json::from_slice(&bytes).unwrap())
}

struct Events {
    response: reqwest::Response,
    received: Vec<u8>,
}

impl Events {
    fn chunks(&self) -> Vec<Value> {
        let text = String::from_utf8_lossy(&self.received);
        let events = text
            .split_inclusive("\n\n")
            .filter_map(|it| it.strip_suffix("\n\n")?.strip_prefix("data: "));
        events
            .filter(|it| *it != "[DONE]")
            .map(|it| serde_json::from_str(it).unwrap())
            .collect()
    }

    fn text(&self) -> String {
        self.chunks()
            .iter()
            .filter_map(|it| it["choices"][0]["delta"]["content"].as_str())
            .collect()
    }

    async fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            let piece = patiently("a chunk", self.response.chunk()).await.unwrap();
            let piece =
                piece.unwrap_or_else(|| panic!("the stream ended after {:?}", self.chunks()));
            self.received.extend(piece);
        }
    }

    async fn shows(&mut self, text: &str) {
        self.until(|it| it.text() == text).await;
    }

    /// Returns the whole text, and the last chunk.
    async fn end(mut self) -> (String, Value) {
        self.until(|it| it.received.ends_with(b"data: [DONE]\n\n"))
            .await;
        (self.text(), self.chunks().pop().unwrap())
    }
}
