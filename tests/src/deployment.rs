//! One gateway, made of one process or of several.

use std::{
    ops::Deref,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::{
    Client, Nats, Pod, claw_gateway, model,
    model::Script,
    postgres::{Database, fresh_database},
    scratch_dir, unique,
};

pub const TOKEN: &str = "the-deployments-secret-token";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// One process, on SQLite and without NATS.
    Single,
    /// Three pods, on Postgres and NATS.
    Cluster,
}

/// Makes two tests of each named function, one for each [`Shape`].
///
/// After `shared:` the functions take a `&Deployment` that other tests use too, so they keep to
/// sessions of their own and do no harm. After `own:` they take a [`Plan`], and start it.
#[macro_export]
macro_rules! on_both {
    (shared: $($test:ident),+ $(,)?) => {
        $($crate::on_both!(@ $test, shape => &*$crate::Deployment::shared(shape).await);)+
    };
    (own: $($test:ident),+ $(,)?) => {
        $($crate::on_both!(@ $test, shape => $crate::Plan::new(shape));)+
    };
    (@ $test:ident, $shape:ident => $argument:expr) => {
        mod $test {
            #[tokio::test]
            async fn on_sqlite() {
                let $shape = $crate::Shape::Single;
                super::$test($argument).await;
            }

            #[tokio::test]
            async fn on_three_pods() {
                let $shape = $crate::Shape::Cluster;
                super::$test($argument).await;
            }
        }
    };
}

/// How to start a deployment.
pub struct Plan {
    shape: Shape,
    config: Value,
    variables: Vec<(String, String)>,
}

impl Plan {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            config: json!({}),
            variables: Vec::new(),
        }
    }

    /// The config file. If it has `models`, it reaches the scripted model at `${MODEL_URL}`.
    pub fn config(self, config: Value) -> Self {
        Self { config, ..self }
    }

    /// A variable for every pod. `CLAW_DATABASE_URL` and `CLAW_NATS_URL` replace the servers.
    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    fn value_of(&self, variable: &str) -> Option<&str> {
        let found = self.variables.iter().find(|(name, _)| name == variable);
        found.map(|(_, value)| value.as_str())
    }

    fn sets(&self, variable: &str) -> bool {
        self.value_of(variable).is_some()
    }

    /// Starts the servers, and no pod.
    pub async fn prepare(mut self) -> Deployment {
        let (mut database, mut nats) = (None, None);
        if self.shape == Shape::Cluster && !self.sets("CLAW_DATABASE_URL") {
            let url = database.insert(fresh_database().await).url();
            self = self.variable("CLAW_DATABASE_URL", url);
        }
        if self.shape == Shape::Cluster && !self.sets("CLAW_NATS_URL") {
            let url = nats.insert(Nats::running().await).url();
            self = self.variable("CLAW_NATS_URL", &url);
        }
        let home = scratch_dir();
        std::fs::write(home.path().join("config.json"), self.config.to_string()).unwrap();
        Deployment {
            pods: Vec::new(),
            nats,
            _database: database,
            home,
            plan: self,
            turn: AtomicUsize::new(0),
        }
    }

    pub async fn start(self) -> Deployment {
        let mut deployment = self.prepare().await;
        deployment.restart().await;
        deployment
    }
}

pub struct Deployment {
    /// The pods in service. [`Self::take_holder`] takes one out, to harm it.
    pub pods: Vec<Pod>,
    nats: Option<Nats>,
    _database: Option<Database>,
    home: TempDir,
    plan: Plan,
    turn: AtomicUsize,
}

impl Deployment {
    /// The deployment of this shape that lasts as long as the test process.
    pub async fn shared(shape: Shape) -> impl Deref<Target = Self> {
        static SHARED: [OnceCell<Deployment>; 2] = [const { OnceCell::const_new() }; 2];
        let start = || Plan::new(shape).start();
        Borrowed(SHARED[shape as usize].get_or_init(start).await)
    }

    /// A command of the gateway's program, on this deployment's database.
    pub fn command(&self, name: &str) -> Command {
        let mut command = claw_gateway(self.home.path());
        command.arg(name).env("CLAW_DATA_DIR", self.data_dir());
        command.envs(self.plan.variables.iter().cloned());
        command
    }

    /// The command line of a pod of this deployment. Settings are variables, so flags override them.
    pub fn serve(&self, name: &str) -> Command {
        let mut command = self.command("serve");
        command.envs([
            ("CLAW_CONFIG", "config.json"),
            ("CLAW_PORT", "0"),
            ("CLAW_METRICS_PORT", "0"),
            ("CLAW_TOKEN", TOKEN),
        ]);
        if self.plan.config["models"].is_null() {
            command.env("CLAW_MODEL_URL", model::url_for(name));
            command.env("CLAW_MODEL", "scripted");
        } else {
            command.env("MODEL_URL", model::url_for(name));
        }
        command.envs(self.plan.variables.iter().cloned());
        command
    }

    /// The folder of the pods' `config.json`.
    pub fn home(&self) -> &std::path::Path {
        self.home.path()
    }

    /// Replaces the config file in one step.
    pub fn write_config(&self, config: &Value) {
        let new = self.home().join(unique("config"));
        std::fs::write(&new, config.to_string()).unwrap();
        std::fs::rename(new, self.home().join("config.json")).unwrap();
    }

    /// Makes a change, and waits until every pod has `applied` or `refused` it.
    pub async fn change_settings(&self, outcome: &str, change: impl FnOnce()) {
        let series = format!(r#"claw_settings_changes_total{{outcome="{outcome}"}}"#);
        let mut before = Vec::new();
        for pod in &self.pods {
            before.push(pod.metric(&series).await);
        }
        change();
        for (pod, before) in self.pods.iter().zip(before) {
            let is_read = async || pod.metric(&series).await > before;
            crate::eventually(&format!("the settings to be {outcome}"), is_read).await;
        }
    }

    pub async fn reconfigure(&self, config: &Value) {
        self.change_settings("applied", || self.write_config(config))
            .await;
    }

    /// For the pods that start from now on.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.plan.variables.retain(|(other, _)| other != name);
        self.plan.variables.push((name.into(), value.into()));
    }

    /// Starts one more pod, and does not wait for it.
    pub fn add_pod(&mut self) -> &Pod {
        let name = unique("pod");
        self.pods.push(Pod::spawn(&name, &mut self.serve(&name)));
        self.pods.last().unwrap()
    }

    /// Kills every pod, then starts as many as the shape has, all at once.
    pub async fn restart(&mut self) {
        self.pods.clear();
        let count = match self.plan.shape {
            Shape::Single => 1,
            Shape::Cluster => 3,
        };
        for _ in 0..count {
            self.add_pod();
        }
        self.settled().await;
    }

    /// Waits until the pods in service are ready, and place runs on each other and nowhere else.
    pub async fn settled(&self) {
        for pod in &self.pods {
            pod.ready().await;
        }
        for pod in &self.pods {
            let count = self.pods.len() as f64;
            pod.metric_becomes("claw_ring_pods", count).await;
            if self.plan.shape == Shape::Cluster {
                pod.metric_becomes("claw_nats_up", 1.0).await;
            }
        }
    }

    pub fn nats(&mut self) -> &mut Nats {
        self.nats.as_mut().expect("a deployment with its own NATS")
    }

    /// A connection to the pods' database.
    pub async fn database(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        let url = match self.plan.value_of("CLAW_DATABASE_URL") {
            Some(url) => url.to_owned(),
            None => format!("sqlite://{}/gateway.sqlite", self.data_dir().display()),
        };
        AnyConnection::connect(&url).await.unwrap()
    }

    /// Whether `text` is in any row of Postgres, or anywhere in SQLite's files.
    pub async fn stores(&self, text: &str) -> bool {
        if self.plan.shape == Shape::Single {
            let files = std::fs::read_dir(self.data_dir()).unwrap();
            let mut contents = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
            return contents.any(|bytes| String::from_utf8_lossy(&bytes).contains(text));
        }
        let dump = sqlx::query_scalar("SELECT schema_to_xml('public', false, false, '')::text");
        let mut database = self.database().await;
        sqlx::query("SET xmlbinary = hex")
            .execute(&mut database)
            .await
            .unwrap();
        let dump: String = dump.fetch_one(&mut database).await.unwrap();
        dump.contains(text) || dump.contains(&hex::encode_upper(text))
    }

    fn data_dir(&self) -> PathBuf {
        let named = self.plan.value_of("CLAW_DATA_DIR");
        named.map_or_else(|| self.home.path().join("data"), PathBuf::from)
    }

    /// Each pod in turn.
    pub fn any_pod(&self) -> &Pod {
        &self.pods[self.turn.fetch_add(1, Ordering::Relaxed) % self.pods.len()]
    }

    /// Admin connections, to different pods as far as there are enough.
    pub async fn clients<const N: usize>(&self) -> [Client; N] {
        self.clients_with([TOKEN; N]).await
    }

    /// The same, each with its own token.
    pub async fn clients_with<const N: usize>(&self, tokens: [&str; N]) -> [Client; N] {
        let first = self.turn.fetch_add(1, Ordering::Relaxed);
        let mut clients = Vec::new();
        let pods = self.pods.iter().cycle().skip(first % self.pods.len());
        for (pod, token) in pods.zip(tokens) {
            clients.push(pod.connect_with(token).await);
        }
        clients.try_into().ok().expect("a pod in service")
    }

    /// Takes the pod that made the script's latest request out of [`Self::pods`]. It runs on.
    pub fn take_holder(&mut self, script: &Script) -> Pod {
        let caller = script.requests().pop().expect("a request").caller;
        let index = self.pods.iter().position(|pod| pod.name == caller);
        self.pods.remove(index.expect("the holder is in service"))
    }

    /// A series, summed over the pods in service.
    pub async fn metric(&self, series: &str) -> f64 {
        let mut sum = 0.0;
        for pod in &self.pods {
            sum += pod.metric(series).await;
        }
        sum
    }
}

/// Shows a failing test the logs of pods that it does not own.
struct Borrowed(&'static Deployment);

impl Deref for Borrowed {
    type Target = Deployment;

    fn deref(&self) -> &Deployment {
        self.0
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.pods.iter().for_each(|pod| pod.show_log());
        }
    }
}
