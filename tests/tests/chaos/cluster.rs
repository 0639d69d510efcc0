//! The system under test. Each pod reaches Postgres and NATS through relays of its own.

use std::{ops::Deref, sync::Arc};

use claw_tests::{postgres::Postgres, *};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::record::{ASKED_TENANTS, Record, TENANTS};

/// The tenant that has the scheduled jobs.
pub const PLANNER: &str = "planner";
/// The tenant that comes in through the OpenAI-compatible API, hooks and Slack.
pub const VISITOR: &str = "visitor";

pub struct Member {
    pod: Pod,
    pub to_postgres: Relay,
    /// One for each NATS server.
    pub to_nats: Vec<Relay>,
}

impl Deref for Member {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        &self.pod
    }
}

pub struct Cluster {
    /// The pods that clients connect to, oldest first.
    members: Mutex<Vec<Arc<Member>>>,
    deployment: Deployment,
    slack_settings: Value,
    pub postgres_address: String,
    pub nats_addresses: Vec<String>,
    pub nats_monitor: Port,
    /// Of the pods that have ended.
    logs: Mutex<String>,
    record: Arc<Mutex<Record>>,
}

pub fn token_of(tenant: &str) -> String {
    match tenant {
        "default" => TOKEN.into(),
        _ => format!("the-secret-token-of-{tenant}"),
    }
}

fn config(slack: &Value) -> Value {
    let token = |name| json!({"name": name, "token": token_of(name), "scopes": ["operator.admin"]});
    let visitor = json!({"name": "ann@example.com", "tenant": VISITOR, "token": token_of(VISITOR)});
    let provider = json!({
        "api": "openai-completions", "baseUrl": "${MODEL_URL}", "timeoutSeconds": 5,
        "models": [{"id": "scripted", "contextWindow": 1_000_000}],
    });
    json!({
        "gateway": {
            "auth": {"tokens": [token(TENANTS[0]), token(TENANTS[1]), token(PLANNER), visitor]},
            "http": {"endpoints": {"chatCompletions": {"enabled": true}}},
        },
        "hooks": {"enabled": true},
        "channels": {"slack": slack},
        "cron": {"minIntervalSeconds": 1},
        "models": {"providers": {"test": provider}},
        "agents": {"defaults": {"model": {"primary": "test/scripted"}, "sandbox": {"writePaths": [claw_tests::open_root()]}}},
        "tools": {"profile": "minimal", "alsoAllow": ["exec", "write"], "approvalTimeoutSeconds": 6, "exec": {"tenants": TENANTS}},
    })
}

impl Cluster {
    pub async fn start(
        record: Arc<Mutex<Record>>,
        has_nats_cluster: bool,
        slack_settings: Value,
    ) -> (Self, Postgres, Vec<Nats>) {
        let (postgres, nats_monitor) = (Postgres::running().await, Port::reserve());
        let monitored = ["--http_port", &nats_monitor.number()];
        let nats = if has_nats_cluster {
            Nats::cluster(&[&monitored, &[], &[]]).await
        } else {
            let mut only = Nats::stopped(&monitored);
            only.start().await;
            vec![only]
        };
        // Each pod is given its servers below. The short grace makes drains hand runs back.
        let plan = Plan::new(Shape::Single).variable("CLAW_DRAIN_SECONDS", "1");
        let cluster = Self {
            members: Mutex::default(),
            deployment: plan.config(config(&slack_settings)).prepare().await,
            slack_settings,
            postgres_address: postgres.address(),
            nats_addresses: nats
                .iter()
                .map(|it| it.url().replace("nats://", ""))
                .collect(),
            nats_monitor,
            logs: Mutex::default(),
            record,
        };
        tokio::join!(cluster.add(), cluster.add(), cluster.add());
        for tenant in ASKED_TENANTS {
            let admin = cluster.members()[0].connect_with(&token_of(tenant)).await;
            admin
                .call(
                    "exec.approvals.set",
                    json!({"file": {"version": 1, "defaults": {"ask": "always"}}}),
                )
                .await;
        }
        (cluster, postgres, nats)
    }

    /// Adds a user, and changes what a prompt holds.
    pub fn change_settings(&self) {
        let mut config = config(&self.slack_settings);
        let tokens = config["gateway"]["auth"]["tokens"].as_array_mut().unwrap();
        tokens.push(json!({"name": unique("user"), "token": unique("token")}));
        config["agents"]["defaults"]["userTimezone"] =
            fastrand::choice(["UTC", "Asia/Tokyo"]).into();
        self.deployment.write_config(&config);
    }

    pub fn members(&self) -> Vec<Arc<Member>> {
        self.members.lock().clone()
    }

    /// `None` while every pod is down.
    pub fn member(&self, aim: usize) -> Option<Arc<Member>> {
        let members = self.members.lock();
        Some(members[aim.checked_rem(members.len())?].clone())
    }

    pub async fn add(&self) -> Arc<Member> {
        let to_postgres = Relay::to(&self.postgres_address).await;
        let to_nats =
            futures_util::future::join_all(self.nats_addresses.iter().map(|it| Relay::to(it)))
                .await;
        let name = unique("pod")[..10].to_owned();
        let mut serve = self.deployment.serve(&name);
        let database = format!("postgres://claw@{}/postgres", to_postgres.address());
        serve.env("CLAW_DATABASE_URL", database);
        let urls = Vec::from_iter(to_nats.iter().map(|it| format!("nats://{}", it.address())));
        serve.env("CLAW_NATS_URL", urls.join(","));
        let member = Arc::new(Member {
            pod: Pod::spawn(&name, &mut serve),
            to_postgres,
            to_nats,
        });
        member.ready().await;
        self.members.lock().push(member.clone());
        member
    }

    /// Takes a pod out of service, signals it, and waits for its exit.
    pub async fn end(&self, member: &Member, signal: Signal) {
        self.members.lock().retain(|it| it.name != member.name);
        member.signal(signal);
        let status = member.exit_status().await;
        if signal == Signal::SIGTERM && !status.success() {
            let crash = format!("{} drained with {status}", member.name);
            self.record.lock().crashes.push(crash);
        }
        self.keep_log(member);
    }

    /// Every pod's log. The pods that still run are read now.
    pub fn close_logs(&self) -> String {
        for member in self.members() {
            assert!(member.is_running(), "{} ended unasked", member.name);
            self.keep_log(&member);
        }
        std::mem::take(&mut self.logs.lock())
    }

    fn keep_log(&self, member: &Member) {
        let log = member.stderr();
        let panics = log.lines().filter(|line| line.contains("panicked"));
        let panics = panics.map(|line| format!("{}: {line}", member.name));
        self.record.lock().crashes.extend(panics);
        *self.logs.lock() += &format!("--- log of {}\n{log}", member.name);
    }
}
