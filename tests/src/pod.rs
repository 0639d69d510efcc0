//! Gateway processes.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use claw_protocol::client::Credential;
use serde_json::Value;

use crate::{Client, PATIENCE, Process, eventually};

static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let named = std::env::var_os("CLAW_TEST_BINARY").map(PathBuf::from);
    let binary = named.unwrap_or_else(|| output_folder().join("claw-gateway"));
    let shown = binary.display();
    assert!(
        binary.is_file(),
        "{shown} is not built; tests/run builds it"
    );
    binary
});

/// Where cargo puts the programs of the profile that this test was built in.
fn output_folder() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let profile = test
        .ancestors()
        .nth(2)
        .expect("a test runs from PROFILE/deps");
    // With `build.build-dir` set, tests stay there, and programs go to the target folder.
    let metadata = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output()
        .expect("cargo runs");
    let metadata: Value = serde_json::from_slice(&metadata.stdout).expect("cargo's metadata");
    let folder = |name: &str| Path::new(metadata[name].as_str().expect(name));
    let build = folder("build_directory").canonicalize().ok();
    match build.and_then(|build| profile.strip_prefix(build).ok()) {
        Some(rest) => folder("target_directory").join(rest),
        None => profile.into(),
    }
}

/// The gateway's program, for a user with `home` and none of this process's variables.
pub fn claw_gateway(home: &Path) -> Command {
    let mut command = Command::new(&*BINARY);
    command
        .env_clear()
        .env("HOME", home)
        .env("TMPDIR", home)
        .current_dir(home);
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

/// A running `claw-gateway serve`.
pub struct Pod {
    process: Process,
    /// How the scripted model knows this pod's requests.
    pub name: String,
}

impl Deref for Pod {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Pod {
    /// Returns at once. See [`Self::listening`] and [`Self::ready`].
    pub fn spawn(name: &str, serve: &mut Command) -> Self {
        Self {
            process: Process::spawn(serve),
            name: name.into(),
        }
    }

    pub async fn listening(&self) {
        eventually("the gateway to listen", async || {
            assert!(self.is_running(), "the gateway ended");
            self.announced("Listening on ").is_some()
        })
        .await;
    }

    pub async fn ready(&self) {
        self.listening().await;
        self.probe_becomes("/readyz", 200).await;
    }

    /// The rest of the line of stdout, or of the JSON log's message, that starts with `prefix`.
    pub fn announced(&self, prefix: &str) -> Option<String> {
        let stdout = self.stdout();
        let mut lines = stdout.split_inclusive('\n');
        let printed =
            lines.find_map(|line| Some(line.strip_prefix(prefix)?.strip_suffix('\n')?.into()));
        let rest = |it: &Value| Some(it["message"].as_str()?.strip_prefix(prefix)?.into());
        printed.or_else(|| self.json_log().iter().find_map(rest))
    }

    /// The lines of the log that are JSON.
    pub fn json_log(&self) -> Vec<Value> {
        Vec::from_iter(
            self.stderr()
                .lines()
                .filter_map(|it| serde_json::from_str(it).ok()),
        )
    }

    /// What the operator would be told.
    pub async fn status(&self) -> Value {
        let url = self
            .announced("Metrics on ")
            .unwrap()
            .replace("/metrics", "/status");
        get(&url).await.json().await.unwrap()
    }

    pub fn url(&self) -> String {
        self.announced("Listening on ").expect("a listening pod")
    }

    /// The `host:port` of [`Self::url`].
    pub fn address(&self) -> String {
        self.url().replace("ws://", "")
    }

    /// An admin's connection, with the deployment's token.
    pub async fn connect(&self) -> Client {
        Client::connect(&self.url(), |_| {}).await.unwrap()
    }

    /// A connection that asks for admin with another token.
    pub async fn connect_with(&self, token: &str) -> Client {
        let credential = Some(Credential::Token(token.into()));
        let connecting = Client::connect(&self.url(), |it| it.credential = credential).await;
        connecting.unwrap()
    }

    /// The HTTP status of `path`.
    pub async fn probe(&self, path: &str) -> u16 {
        let url = format!("http://{}{path}", self.address());
        get(&url).await.status().as_u16()
    }

    pub async fn probe_becomes(&self, path: &str, status: u16) {
        let what = format!("{path} of {} to be {status}", self.name);
        eventually(&what, async || self.probe(path).await == status).await;
    }

    pub async fn metrics(&self) -> String {
        let url = || self.announced("Metrics on ");
        eventually("a metrics port", async || url().is_some()).await;
        let url = url().unwrap();
        get(&url).await.text().await.unwrap()
    }

    /// The value of a series such as `claw_runs_total{outcome="final"}`; 0 if it is absent.
    pub async fn metric(&self, series: &str) -> f64 {
        let metrics = self.metrics().await;
        let mut lines = metrics.lines();
        let value = lines.find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    pub async fn metric_becomes(&self, series: &str, value: f64) {
        let what = format!("{series} of {} to be {value}", self.name);
        eventually(&what, async || self.metric(series).await == value).await;
    }
}

async fn get(url: &str) -> reqwest::Response {
    static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
        // A kept connection would die with the runtime of the test that opened it.
        let builder = reqwest::Client::builder().pool_max_idle_per_host(0);
        builder.no_proxy().timeout(PATIENCE).build().unwrap()
    });
    HTTP.get(url).send().await.unwrap()
}
