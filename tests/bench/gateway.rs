//! The gateway under test: ours with its servers, or another one.

use std::{
    path::PathBuf,
    process::Command,
    rc::Rc,
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use claw_protocol::{
    capability::{DELTA_ONLY, SESSION_SCOPED_EVENTS},
    client::{self, Client, Credential},
};
use claw_tests::{
    Cgroup, Nats, PATIENCE, Pod, Port, Process, Relay, TOKEN, new_session, postgres::Postgres,
    scratch_dir,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::{self, Runtime};

use crate::{Bench, Options, connection::Connection, meter::Processes, reader::Reader};

/// How many connections are opened, or runs started, at once.
pub const WIDTH: usize = 16;
const WARM_UP_TURNS: usize = 3;
const START_LIMIT: Duration = Duration::from_secs(180);

/// A relay has its own thread, so that the clients' work does not add to its delay.
static RELAY_THREAD: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = runtime::Builder::new_multi_thread();
    let built = builder.worker_threads(1).enable_all().build();
    built.expect("a thread for the relay")
});

/// Postgres and NATS.
pub struct Servers {
    pub postgres: Postgres,
    pub nats: Nats,
    monitoring: Port,
    /// Between the pods and Postgres, if that link is delayed.
    relay: Option<Relay>,
}

impl Servers {
    pub async fn start() -> Self {
        let monitoring = Port::reserve();
        let mut nats = Nats::stopped(&["--http_port", &monitoring.number()]);
        nats.start().await;
        Self {
            postgres: Postgres::durable().await,
            nats,
            monitoring,
            relay: None,
        }
    }

    /// Adds `round_trip` to the link at [`Self::database_url`].
    pub async fn with_delayed_database(mut self, round_trip: Duration) -> Result<Self> {
        let target = self.postgres.address();
        let starting = RELAY_THREAD.spawn(async move { Relay::to(&target).await });
        self.relay
            .insert(starting.await?)
            .add_round_trip(round_trip);
        Ok(self)
    }

    /// Where the pods reach Postgres.
    pub fn database_url(&self) -> String {
        let (url, address) = (self.postgres.url(), self.postgres.address());
        match &self.relay {
            Some(relay) => url.replace(&address, &relay.address().to_string()),
            None => url,
        }
    }

    /// A page of NATS's monitoring port.
    pub async fn nats_page(&self, path: &str) -> Result<Value> {
        let url = format!("http://{}/{path}", self.monitoring.address());
        Ok(http()?.get(url).send().await?.json().await?)
    }
}

#[derive(Clone)]
pub struct Gateway {
    pub urls: Vec<String>,
    /// How long the newest pod took to get ready, if it was started here.
    pub start_time: Option<Duration>,
    /// Empty for another gateway.
    pub pods: Vec<Rc<Pod>>,
    /// One for each pod, if their memory is limited.
    pub cgroups: Vec<Rc<Cgroup>>,
    memory_limit: Option<u64>,
    pub servers: Option<Rc<Servers>>,
    /// Each pod has its own database, and so is a gateway by itself.
    is_apart: bool,
    config_file: Option<PathBuf>,
    /// The config file names the model, and reaches it at `${MODEL_URL}`.
    configures_model: bool,
    other_process: Option<Rc<Process>>,
    other_ids: Vec<u32>,
    token: String,
    caps: Vec<&'static str>,
    home: Rc<TempDir>,
}

impl Gateway {
    fn new(options: &Options) -> Self {
        Self {
            urls: options.url.clone(),
            start_time: None,
            pods: Vec::new(),
            cgroups: Vec::new(),
            memory_limit: None,
            servers: None,
            is_apart: false,
            config_file: None,
            configures_model: false,
            other_process: None,
            other_ids: options.pid.clone(),
            token: options.token.clone().unwrap_or_else(|| TOKEN.into()),
            caps: vec![SESSION_SCOPED_EVENTS],
            home: Rc::new(scratch_dir()),
        }
    }

    pub async fn start(bench: &Bench, pods: usize) -> Result<Self> {
        Self::new(&bench.options).with_pods(bench, pods).await
    }

    /// As many processes on the same two servers, which know nothing of each other.
    pub async fn start_apart(bench: &Bench, pods: usize) -> Result<Self> {
        let mut gateway = Self::new(&bench.options);
        gateway.is_apart = true;
        gateway.with_pods(bench, pods).await
    }

    /// With a `memory_limit`, each pod starts in a cgroup of that many bytes.
    pub async fn start_configured(
        bench: &Bench,
        servers: Servers,
        config: &Value,
        memory_limit: Option<u64>,
    ) -> Result<Self> {
        let mut gateway = Self::new(&bench.options);
        gateway.memory_limit = memory_limit;
        gateway.configures_model = config.get("models").is_some();
        let file = gateway.home.path().join("config.json");
        std::fs::write(&file, config.to_string())?;
        (gateway.config_file, gateway.servers) = (Some(file), Some(Rc::new(servers)));
        gateway.with_pods(bench, bench.options.pods.into()).await
    }

    /// The same gateway, whose new connections present `token`.
    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: token.into(),
            ..self.clone()
        }
    }

    async fn with_pods(mut self, bench: &Bench, pods: usize) -> Result<Self> {
        if !bench.options.bare && self.servers.is_none() {
            self.servers = Some(Rc::new(Servers::start().await));
        }
        for _ in 0..if bench.options.bare { 1 } else { pods } {
            self.add_pod(bench).await?;
        }
        self.choose_caps(&bench.options).await?;
        Ok(self)
    }

    pub async fn other(options: &Options) -> Result<Self> {
        let mut gateway = Self::new(options);
        if let Some(command) = &options.start {
            let (http, started) = (http()?, Instant::now());
            let process = Process::spawn(Command::new("sh").args(["-c", command]));
            until_ready(&http, &process, &gateway.urls[0]).await?;
            gateway.start_time = Some(started.elapsed());
            gateway.other_ids.push(process.id());
            gateway.other_process = Some(Rc::new(process));
        }
        gateway.choose_caps(options).await?;
        Ok(gateway)
    }

    /// Starts one more of our pods, and waits until every pod knows of it.
    pub async fn add_pod(&mut self, bench: &Bench) -> Result<()> {
        let (index, port) = (self.pods.len(), Port::reserve());
        let mut command = Command::new(bench.program()?);
        command
            .arg("serve")
            .env_clear()
            .env("HOME", self.home.path());
        command.envs([
            ("CLAW_PORT", port.number().as_str()),
            ("CLAW_METRICS_PORT", "0"),
            ("CLAW_TOKEN", TOKEN),
        ]);
        let model_url = bench.model.url_for(index);
        match self.configures_model {
            true => command.env("MODEL_URL", model_url),
            false => command.envs([("CLAW_MODEL_URL", &*model_url), ("CLAW_MODEL", "scripted")]),
        };
        command.envs(self.config_file.iter().map(|file| ("CLAW_CONFIG", file)));
        if let Some(servers) = &self.servers {
            let database = match self.is_apart {
                true => {
                    servers
                        .postgres
                        .create_database(&format!("pod{index}"))
                        .await
                }
                false => servers.database_url(),
            };
            command.env("CLAW_DATABASE_URL", database);
            command.env("CLAW_NATS_URL", servers.nats.url());
        }
        if let Some(bytes) = self.memory_limit {
            let cgroup = Cgroup::with_memory_limit(bytes)?;
            command = cgroup.wrap(&command);
            self.cgroups.push(Rc::new(cgroup));
        }
        let url = format!("ws://{}", port.address());
        let (http, started) = (http()?, Instant::now());
        let pod = Pod::spawn(&format!("pod {index}"), &mut command);
        until_ready(&http, &pod, &url).await?;
        self.start_time = Some(started.elapsed());
        self.urls.push(url);
        self.pods.push(Rc::new(pod));
        let ring = if self.is_apart { 1 } else { self.pods.len() };
        for pod in &self.pods {
            pod.metric_becomes("claw_ring_pods", ring as f64).await;
        }
        Ok(())
    }

    /// Starts a new pod for each that has died, and returns how many those were.
    pub async fn replace_dead_pods(&mut self, bench: &Bench) -> Result<usize> {
        let count = self.pods.len();
        while let Some(index) = self.pods.iter().position(|pod| !pod.is_running()) {
            self.pods.remove(index);
            self.urls.remove(index);
            if self.memory_limit.is_some() {
                self.cgroups.remove(index);
            }
        }
        let dead = count - self.pods.len();
        for _ in 0..dead {
            self.add_pod(bench).await?;
        }
        Ok(dead)
    }

    async fn choose_caps(&mut self, options: &Options) -> Result<()> {
        let client = self.client(0).await?;
        let offered = client.hello()["features"]["capabilities"].as_array();
        if !options.no_delta_only && offered.is_some_and(|caps| caps.contains(&DELTA_ONLY.into())) {
            self.caps.push(DELTA_ONLY);
        }
        Ok(())
    }

    pub fn processes(&self) -> Processes {
        let pods = self.pods.iter().map(|pod| pod.id());
        let servers = self.servers.as_ref();
        Processes {
            gateway: pods.chain(self.other_ids.iter().copied()).collect(),
            postgres: servers.and_then(|it| it.postgres.process_id()),
            nats: servers.and_then(|it| it.nats.process_id()),
        }
    }

    /// For the pod at `index`, modulo the number of pods.
    fn client_options(&self, index: usize) -> client::Options {
        let url = &self.urls[index % self.urls.len()];
        let mut options = client::Options::new(url, Some(Credential::Token(self.token.clone())));
        options.caps = self.caps.clone();
        options.timeout = PATIENCE;
        options
    }

    /// A connection that follows no session.
    pub async fn client(&self, index: usize) -> Result<Client> {
        let connected = Client::connect(&self.client_options(index)).await;
        Ok(connected.context("connect")?.0)
    }

    pub async fn follow(&self, index: usize, session: &str) -> Result<Connection> {
        Connection::open(&self.client_options(index), session).await
    }

    pub async fn reader(&self, index: usize, session: &str) -> Result<Reader> {
        Reader::open(&self.client_options(index), session).await
    }

    pub async fn follow_new(&self, index: usize) -> Result<Connection> {
        self.follow(index, &new_session()).await
    }

    /// Fills pools and caches, so that they are not counted as the cost of the work.
    pub async fn warm_up(&self) -> Result<()> {
        for index in 0..self.urls.len() {
            let mut connection = self.follow_new(index).await?;
            for _ in 0..WARM_UP_TURNS {
                connection.turn().await.context("warming up")?;
            }
        }
        Ok(())
    }
}

/// The results of `job(0)` to `job(count - 1)`, of which `width` run at once.
pub async fn pooled<T>(
    count: usize,
    width: usize,
    job: impl AsyncFn(usize) -> Result<T>,
) -> Result<Vec<T>> {
    let jobs = stream::iter(0..count).map(|index| job(index));
    jobs.buffered(width).try_collect().await
}

pub fn http() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder()
        .no_proxy()
        .timeout(PATIENCE)
        .build()?)
}

async fn until_ready(http: &reqwest::Client, process: &Process, url: &str) -> Result<()> {
    let probe = format!(
        "{}/readyz",
        url.replacen("ws", "http", 1).trim_end_matches('/')
    );
    let started = Instant::now();
    while !http
        .get(&probe)
        .send()
        .await
        .is_ok_and(|it| it.status() == 200)
    {
        let may_yet = process.is_running() && started.elapsed() < START_LIMIT;
        ensure!(
            may_yet,
            "the gateway did not get ready: {}",
            process.stderr()
        );
        // The pause grows with the wait, and adds at most a fiftieth to it.
        tokio::time::sleep(started.elapsed() / 50).await;
    }
    Ok(())
}
