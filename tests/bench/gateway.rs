//! The gateway under test: ours with its servers, or another one.

use std::{
    path::PathBuf,
    process::Command,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use claw_protocol::{
    capability::{DELTA_ONLY, SESSION_SCOPED_EVENTS},
    client::{self, Client, Credential},
};
use claw_tests::{Cgroup, PATIENCE, Pod, Port, Process, TOKEN, new_session, scratch_dir};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    Bench, Options,
    colleagues::{self, COLLEAGUES},
    connection::Connection,
    meter::Processes,
    reader::Reader,
    servers::Servers,
};

/// How many connections are opened, or runs started, at once.
pub const WIDTH: usize = 16;
const WARM_UP_TURNS: usize = 3;
const START_LIMIT: Duration = Duration::from_secs(180);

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
    /// How many it has, if it was started with them.
    pub colleagues: usize,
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
            colleagues: 0,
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

    /// Pods that are apart use the same two servers, and know nothing of each other.
    pub async fn start_for_colleagues(bench: &Bench, pods: usize, is_apart: bool) -> Result<Self> {
        let mut gateway = Self::new(&bench.options).with_config(&colleagues::config(bench))?;
        (gateway.colleagues, gateway.is_apart) = (bench.count(COLLEAGUES), is_apart);
        let gateway = gateway.user(0).with_pods(bench, pods).await?;
        colleagues::write_memory(&gateway).await?;
        Ok(gateway)
    }

    /// With a `memory_limit`, each pod starts in a cgroup of that many bytes.
    pub async fn start_configured(
        bench: &Bench,
        servers: Servers,
        config: &Value,
        memory_limit: Option<u64>,
    ) -> Result<Self> {
        let mut gateway = Self::new(&bench.options).with_config(config)?;
        (gateway.memory_limit, gateway.servers) = (memory_limit, Some(Rc::new(servers)));
        gateway.with_pods(bench, bench.options.pods.into()).await
    }

    fn with_config(mut self, config: &Value) -> Result<Self> {
        self.configures_model = config.get("models").is_some();
        let file = self.home.path().join("config.json");
        std::fs::write(self.config_file.insert(file), config.to_string())?;
        Ok(self)
    }

    /// For the colleague at `index`, modulo their number. A gateway without any has only its owner.
    pub fn user(&self, index: usize) -> Self {
        match index.checked_rem(self.colleagues) {
            Some(index) => self.with_token(&colleagues::name(index)),
            None => self.clone(),
        }
    }

    /// For an admin of the first user's tenant.
    pub fn admin(&self) -> Self {
        match self.colleagues {
            0 => self.clone(),
            _ => self.with_token(colleagues::ADMIN),
        }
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
            until_ready(http.get(http_url(&gateway.urls[0], "readyz")), &process).await?;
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
        until_ready(http.get(http_url(&url, "readyz")), &pod).await?;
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

pub fn http_url(socket_url: &str, path: &str) -> String {
    let url = socket_url.replacen("ws", "http", 1);
    format!("{}/{path}", url.trim_end_matches('/'))
}

pub async fn until_ready(probe: reqwest::RequestBuilder, process: &Process) -> Result<()> {
    let started = Instant::now();
    let send = || probe.try_clone().expect("a probe has no body").send();
    while !send().await.is_ok_and(|it| it.status() == 200) {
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
