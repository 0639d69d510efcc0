//! Tools: the loop, the policy, each tool, and the abort that reaches them.

mod background;
mod exec;
mod files;
mod mcp;
mod mcp_accounts;
mod mcp_schemas;
pub mod mcp_server;
mod policy;
mod prompts;
mod ssh;
mod turn;
pub mod web_fetch;

use std::{fs, process::Command};

use claw_tests::{model::Answer, *};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;

/// A scripted model in each format, with `exec` allowed.
pub fn config() -> Value {
    let provider = |api| json!({"api": api, "baseUrl": "${MODEL_URL}", "models": [{"id": "m"}]});
    json!({
        "models": {"providers": {"gpt": provider("openai-completions"), "claude": provider("anthropic-messages")}},
        "agents": {"defaults": {"model": "gpt/m", "sandbox": {"writePaths": [open_root()]}}},
        "tools": {"alsoAllow": ["exec"], "maxOutputBytes": 4096, "exec": {"env": {"GREETING": "hello"}}},
    })
}

/// Three pods with [`config`], for the tests that do them no harm.
async fn cluster() -> &'static Deployment {
    static SHARED: OnceCell<Deployment> = OnceCell::const_new();
    let start = || Plan::new(Shape::Cluster).config(config()).start();
    SHARED.get_or_init(start).await
}

/// One reply with these calls, whose ids are `c0`, `c1` and so on.
pub fn calling(calls: &[(&str, Value)]) -> Answer {
    let calls = calls.iter().enumerate();
    let answer = calls.fold(Answer::stream(), |answer, (index, (name, arguments))| {
        answer.call(&format!("c{index}"), name, arguments)
    });
    answer.finish()
}

pub fn exec(command: &str) -> (&'static str, Value) {
    ("exec", json!({"command": command}))
}

/// Starts a turn in which the model makes these calls, and then says "done".
pub async fn start_calls(client: &Client, session: &str, calls: &[(&str, Value)]) -> Run {
    let answers = [calling(calls), Answer::text("done")];
    client.start(Run::new(session, answers)).await
}

/// The results of such a turn, in the order of the calls: each one's text, as `Err` if it failed.
pub async fn results<const N: usize>(
    client: &Client,
    session: &str,
    calls: [(&str, Value); N],
) -> [Result<String, String>; N] {
    let run = start_calls(client, session, &calls).await;
    client.ends(&run, "final", "done").await;
    let history = client.history(session).await;
    std::array::from_fn(|index| {
        let wanted = json!({"toolCallId": format!("c{index}"), "__openclaw": {"runId": run.id}});
        let mut messages = items(&history["messages"]).iter();
        let result = messages.find(|it| has(it, &wanted)).expect("a result");
        match result["isError"] == true {
            true => Err(text_of(result)),
            false => Ok(text_of(result)),
        }
    })
}

#[track_caller]
pub fn assert_fails(result: &Result<String, String>, cause: &str) {
    let is_it = result.as_ref().is_err_and(|text| text.contains(cause));
    assert!(is_it, "expected an error with {cause:?}, got {result:?}");
}

/// The texts of the tool results in a request in OpenAI's format.
pub fn results_in(request: &model::Request) -> Vec<String> {
    let messages = items(&request.body["messages"]).iter();
    let results = messages.filter(|message| message["role"] == "tool");
    results.map(text_of).collect()
}

/// The names of the tools that a request in either format offers.
pub fn offered(request: &model::Request) -> Vec<&str> {
    let tools = request.body["tools"].as_array().into_iter().flatten();
    let named = tools.map(|tool| tool.get("function").unwrap_or(tool));
    named.map(|tool| tool["name"].as_str().unwrap()).collect()
}

async fn effective(client: &Client, session: &str) -> Value {
    let params = json!({"sessionKey": session});
    client.call("tools.effective", params).await
}

/// The sorted ids in `tools.effective` or `tools.catalog`.
fn listed(answer: &Value) -> Vec<&str> {
    let groups = items(&answer["groups"]).iter();
    let tools = groups.flat_map(|group| items(&group["tools"]));
    let mut ids: Vec<_> = tools.map(|tool| tool["id"].as_str().unwrap()).collect();
    ids.sort_unstable();
    ids
}

/// A connection to a pod that does not hold the run.
async fn elsewhere(gateway: &Deployment, run: &Run) -> Client {
    let holder = run.request(0).await.caller;
    let mut pods = gateway.pods.iter();
    pods.find(|pod| pod.name != holder).unwrap().connect().await
}

/// Settings for named tokens, each of which is its tenant's name.
fn tenants(names: &[&str]) -> Value {
    let token = |name| json!({"name": name, "token": token_of(name), "scopes": ["operator.admin"]});
    json!({"auth": {"tokens": names.iter().copied().map(token).collect::<Value>()}})
}

fn token_of(tenant: &str) -> String {
    format!("the-secret-token-of-the-tenant-{tenant}")
}

async fn connect_as(gateway: &Deployment, tenant: &str) -> Client {
    let credential = claw_protocol::client::Credential::Token(token_of(tenant));
    let url = gateway.any_pod().url();
    let connecting = Client::connect(&url, |options| options.credential = Some(credential));
    connecting.await.unwrap()
}

/// The process's state as `ps` shows it, or nothing once it is reaped.
fn state_of(pid: &str) -> String {
    let mut ps = Command::new("ps");
    let output = ps.args(["-o", "stat=", "-p", pid]).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// An orphan counts as dead while it waits for this machine's init.
fn is_alive(pid: &str) -> bool {
    state_of(pid).starts_with(|state| state != 'Z')
}

/// A command with a grandchild that notes TERM and carries on, until this is dropped.
pub struct Stubborn(TempDir);

impl Stubborn {
    pub fn new() -> Self {
        Self(open_dir())
    }

    pub fn command(&self) -> String {
        let grandchild = r#"trap "echo bye; touch termed" TERM; echo $$ >>pids; while [ -e pids ]; do sleep 0.2; done"#;
        let folder = self.0.path().display();
        format!("cd {folder}; echo started; (sh -c '{grandchild}'; true) & wait")
    }

    /// One for each time that it was run.
    fn pids(&self) -> Vec<String> {
        let pids = fs::read_to_string(self.0.path().join("pids")).unwrap_or_default();
        pids.lines().map(str::to_owned).collect()
    }

    pub fn is_running(&self) -> bool {
        self.pids().iter().any(|pid| is_alive(pid))
    }

    pub async fn started(&self) {
        eventually("the command to start", async || self.is_running()).await;
    }

    pub async fn ended(&self) {
        eventually("the grandchild to end", async || !self.is_running()).await;
        assert_eq!(self.pids().len(), 1, "it ran once");
    }

    fn got_term(&self) -> bool {
        self.0.path().join("termed").exists()
    }
}
