//! Today's models and servers, as one of many colleagues meets them: with write scope, in a tenant
//! of their own.

mod built_in;
mod calls;
mod claude;
mod errors;
mod histories;
mod responses;
pub mod sdks;
mod windows;

use std::ops::Deref;

use claw_tests::model::{Answer, Server};
use claw_tests::*;
use serde_json::{Value, json};
use tempfile::TempDir;

const USERS: [&str; 2] = ["ann", "bob"];
const NOTE: &str = "The note says 42.";

/// A gateway, and the connection of its user `ann`. Her agent can read `note.txt`.
struct Office {
    gateway: Deployment,
    ann: Client,
    workspace: TempDir,
}

impl Deref for Office {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.ann
    }
}

impl Office {
    async fn open(plan: Plan, providers: Value, model: &str) -> Self {
        let workspace = scratch_dir();
        std::fs::write(workspace.path().join("note.txt"), NOTE).unwrap();
        let token = |name| json!({"name": name, "token": format!("the-secret-token-of-{name}"), "scopes": ["operator.write"]});
        let config = json!({
            "gateway": {"auth": {"tokens": USERS.map(token)}},
            "models": {"providers": providers},
            "agents": {"defaults": {"model": model, "workspace": workspace.path(), "sharedFiles": ["note.txt", "AGENTS.md"], "compaction": {"keepRecentTokens": 1}}},
        });
        let gateway = plan.config(config).start().await;
        Self {
            ann: connect(&gateway, "ann").await,
            gateway,
            workspace,
        }
    }

    /// One process with the provider `p`, whose first model is the agent's.
    async fn with(provider: Value) -> Self {
        let model = format!("p/{}", provider["models"][0]["id"].as_str().unwrap());
        Self::open(Plan::new(Shape::Single), json!({"p": provider}), &model).await
    }

    /// The same with the model `m` of an OpenAI-compatible server.
    async fn at(server: &Server) -> Self {
        Self::with(json!({"baseUrl": server.url("/v1"), "models": [{"id": "m"}]})).await
    }

    async fn restart(&mut self) {
        self.gateway.restart().await;
        self.ann = connect(&self.gateway, "ann").await;
    }

    async fn choose(&self, key: &str, model: &str) {
        self.call("sessions.patch", json!({"key": key, "model": model}))
            .await;
    }

    /// Plays a run that must end in "ok", and returns the bodies of its requests.
    async fn play(&self, run: Run) -> Vec<Value> {
        let run = self.start(run).await;
        self.ends(&run, "final", "ok").await;
        run.requests().into_iter().map(|it| it.body).collect()
    }

    async fn next_request(&self, key: &str) -> Value {
        self.play(Run::answering(key, "ok")).await.remove(0)
    }

    /// Plays a run that must fail, and returns what the user is told and the number of requests.
    async fn fail(&self, run: Run) -> (String, usize) {
        let run = self.start(run).await;
        let ending = self.ending(&run.id).await;
        assert_has!(ending, {"state": "error"});
        (error_of(&ending).to_owned(), run.requests().len())
    }

    async fn compactions(&self, key: &str) -> usize {
        let listed = self
            .call("sessions.compaction.list", json!({"key": key}))
            .await;
        items(&listed["checkpoints"]).len()
    }

    async fn window(&self, key: &str) -> Value {
        self.history(key).await["sessionInfo"]["contextTokens"].take()
    }
}

async fn connect(gateway: &Deployment, user: &str) -> Client {
    let [client] = gateway
        .clients_with([&format!("the-secret-token-of-{user}")])
        .await;
    client
}

fn listing(api: &str, ids: &[&str]) -> Value {
    let models: Value = ids.iter().map(|id| json!({"id": id})).collect();
    json!({"api": api, "baseUrl": "${MODEL_URL}", "models": models})
}

/// Adds a call that reads the note to `answer`, and then says "ok".
fn reading(key: &str, answer: Answer) -> Run {
    let call = answer.call("call_1", "read", json!({"path": "note.txt"}));
    Run::new(key, [call.finish(), Answer::text("ok")])
}

/// A run whose message is `text` and then the script's cue.
fn saying(run: Run, text: &str) -> Run {
    let message = format!("{text} {}", run.cue);
    run.with("message", message)
}

fn refusal(message: &str) -> Option<(u16, Value)> {
    Some((400, json!({"error": {"message": message}})))
}

fn holds(body: &Value, text: &str) -> bool {
    body.to_string().contains(text)
}

/// About as a real server counts a prompt.
fn tokens(body: &Value) -> u64 {
    (body["messages"].to_string().len() + body["tools"].to_string().len()) as u64 / 4
}
