//! The chat page in Chromium. Each test here runs one file of `tests/browser/`, and lends it the
//! harness: the file prints an order as a line of JSON, and reads the answer from its input.

use std::{collections::HashMap, path::Path, process::Command, time::Duration};

use claw_tests::{
    model::{Answer, Script},
    *,
};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

const ORDER_PREFIX: &str = "order: ";
/// A browser is heavy enough to starve the other tests.
static BROWSERS: Semaphore = Semaphore::const_new(2);

macro_rules! files {
    ($($name:ident),+) => {$(
        #[tokio::test]
        async fn $name() {
            run(stringify!($name)).await;
        }
    )+};
}

files!(
    access,
    accounts,
    admin,
    approvals,
    chat,
    colleagues,
    company_life,
    drafts,
    files,
    history,
    identity,
    leavers,
    pods,
    replies,
    schedules,
    search,
    sessions,
    sign_in,
    sign_in_providers,
    sign_in_terminal,
    slack,
    tokens,
    tools,
    users,
    workspace
);

async fn run(name: &str) {
    let _permit = BROWSERS.acquire().await.unwrap();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("browser");
    let installed = folder.join("node_modules").is_dir();
    assert!(installed, "tests/run installs the browser tests' packages");
    let profiles = scratch_dir();
    let mut node = Command::new("node");
    node.args(["--test-reporter=spec", &format!("{name}.test.js")]);
    let node = Process::spawn(node.current_dir(folder).env("TMPDIR", profiles.path()));

    let (mut stage, mut answered) = (Stage::default(), 0);
    let serving = async {
        while node.is_running() {
            let output = node.stdout();
            let lines = output.split_inclusive('\n');
            let mut orders =
                lines.filter_map(|line| line.strip_suffix('\n')?.split_once(ORDER_PREFIX));
            let Some((_, order)) = orders.nth(answered) else {
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            };
            let answer = stage.obey(&serde_json::from_str(order).unwrap()).await;
            node.write_stdin(&format!("{answer}\n"));
            answered += 1;
        }
    };
    let in_time = tokio::time::timeout(PATIENCE * 15, serving).await.is_ok();
    let output = node.stdout();
    for line in output.lines().filter(|line| !line.contains(ORDER_PREFIX)) {
        println!("{line}");
    }
    assert!(in_time && node.exit_status().await.success());
}

#[derive(Default)]
struct Stage {
    gateway: Option<Deployment>,
    scripts: HashMap<String, Script>,
    relays: HashMap<String, Relay>,
    /// By the token that they connected with.
    sockets: HashMap<String, Vec<Socket>>,
    slack: Option<crate::slack::workspace::Workspace>,
}

impl Stage {
    async fn obey(&mut self, order: &Value) -> Value {
        let text = |name: &str| order[name].as_str().expect(name);
        match text("do") {
            "start" => {
                let shape = if order["cluster"] == true {
                    Shape::Cluster
                } else {
                    Shape::Single
                };
                let plan = Plan::new(shape).config(order["config"].clone());
                let plan = plan.variable("CLAW_ENCRYPTION_KEY", &unique("key"));
                let pods = &self.gateway.insert(plan.start().await).pods;
                return json!({"token": TOKEN, "pods": Vec::from_iter(pods.iter().map(Pod::address))});
            }
            "call" => {
                let [client] = self.gateway().clients().await;
                return client.call(text("method"), order["params"].clone()).await;
            }
            "begin" => {
                let [client] = self.gateway().clients().await;
                let (method, params) = (text("method").to_owned(), order["params"].clone());
                tokio::spawn(async move { client.request(&method, params).await });
            }
            "seed" => {
                let [client] = self.gateway().clients().await;
                let count = order["count"].as_u64().unwrap();
                let notes = Vec::from_iter((1..=count).map(|number| format!("Note **{number}**")));
                client.seed(text("session"), &notes).await;
            }
            "manyTenants" => {
                let seed = many_tenants(order["count"].as_u64().unwrap() as usize, 20);
                let mut database = self.gateway().database().await;
                sqlx::raw_sql(sqlx::AssertSqlSafe(seed))
                    .execute(&mut database)
                    .await
                    .unwrap();
            }
            "script" => {
                let script = Script::new(items(&order["answers"]).iter().map(answer));
                let cue = script.cue.clone();
                self.scripts.insert(cue.clone(), script);
                return cue.into();
            }
            "connect" => {
                let mut socket = Socket::open(&format!("ws://{}", text("pod"))).await;
                let mut params = connect_params();
                params["auth"] = json!({"token": text("token")});
                let mut answer = socket.request("connect", params).await;
                if answer["ok"] == false {
                    return answer["error"]["message"].take();
                }
                self.sockets
                    .entry(text("token").to_owned())
                    .or_default()
                    .push(socket);
                return answer["payload"]["auth"]["scopes"].take();
            }
            "closeCodes" => {
                let sockets = self.sockets.get_mut(text("token")).unwrap().iter_mut();
                return json!(join_all(sockets.map(Socket::close_code)).await);
            }
            "stores" => return self.gateway().stores(text("text")).await.into(),
            "sql" => {
                let statement = sqlx::query(sqlx::AssertSqlSafe(text("statement").to_owned()));
                let done = statement
                    .execute(&mut self.gateway().database().await)
                    .await;
                return done.unwrap().rows_affected().into();
            }
            "program" => return claw_gateway(Path::new("/")).get_program().to_str().into(),
            "slack" => {
                return self
                    .slack
                    .insert(crate::slack::workspace::Workspace::start(false).await)
                    .settings();
            }
            "slackMessage" => {
                let (slack, gateway) =
                    (self.slack.as_ref().unwrap(), self.gateway.as_ref().unwrap());
                slack.tell(gateway, "nick", text("text")).await;
                return slack
                    .texts_until("dm nick", &Value::Null, text("until"))
                    .await
                    .pop()
                    .into();
            }
            "release" => self.scripts[text("cue")].release(),
            "requests" => {
                let requests = self.scripts[text("cue")].requests();
                return requests.into_iter().map(|request| request.body).collect();
            }
            "holder" => {
                let caller = self.scripts[text("cue")].request(0).await.caller;
                let mut pods = self.gateway().pods.iter();
                return pods
                    .find(|pod| pod.name == caller)
                    .unwrap()
                    .address()
                    .into();
            }
            "kill" => {
                let pods = &mut self.gateway().pods;
                let index = pods.iter().position(|pod| pod.address() == text("pod"));
                pods.remove(index.unwrap()).kill().await;
            }
            "relay" => {
                let relay = Relay::to(text("pod")).await;
                let address = relay.address().to_string();
                self.relays.insert(address.clone(), relay);
                return address.into();
            }
            "open" => self.relays[text("relay")].open(text("pod")),
            "cut" => self.relays[text("relay")].cut(),
            "loseRequests" => self.relays[text("relay")].lose(Direction::ToServer),
            "loseAnswers" => self.relays[text("relay")].lose(Direction::ToClient),
            other => panic!("unknown order {other}"),
        }
        Value::Null
    }

    fn gateway(&mut self) -> &mut Deployment {
        self.gateway.as_mut().expect("a started gateway")
    }
}

/// A list of steps: a text is streamed, and `null` holds. `{fail}` and `{tool, args}` stand alone.
fn answer(steps: &Value) -> Answer {
    if let Some(message) = steps["fail"].as_str() {
        return Answer::failure(400, message);
    }
    if let Some(name) = steps["tool"].as_str() {
        return Answer::stream()
            .call(&unique("call"), name, &steps["args"])
            .finish();
    }
    let add = |answer: Answer, step: &Value| match step.as_str() {
        Some(text) => answer.delta(text),
        None => answer.hold(),
    };
    items(steps).iter().fold(Answer::stream(), add).finish()
}
