//! Runs kubectl and helm, and waits for their effects.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// The release that holds the definition and, for the tests with pods, the operator. It is also the
/// name of its namespace.
pub const RELEASE: &str = "claw-operator";
/// Enough for a rollout on an overloaded machine.
const PATIENCE: Duration = Duration::from_secs(240);

/// One of the options of `tests/run cluster`.
pub fn option(name: &str) -> String {
    let variable = format!("CLAW_TEST_{name}");
    std::env::var(&variable)
        .unwrap_or_else(|_| panic!("{variable} is not set: use tests/run cluster"))
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn chart() -> String {
    repository("charts/claw-operator").display().to_string()
}

/// `program` with the words of `line`, aimed at the named cluster and at no other.
pub fn command(program: &str, line: &str) -> Command {
    let mut command = Command::new(program);
    command.env("KUBECONFIG", option("KUBECONFIG"));
    command.args(line.split_whitespace()).kill_on_drop(true);
    command
}

/// The standard output, or else the standard error.
pub async fn attempt(command: &mut Command, input: &str) -> Result<String, String> {
    let command = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    // A command that fails early does not read it.
    let _ = child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .await;
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.success() {
        true => Ok(text(output.stdout)),
        false => Err(text(output.stderr)),
    }
}

pub async fn succeed(command: &mut Command) -> String {
    let result = attempt(command, "").await;
    result.unwrap_or_else(|error| panic!("{:?}: {error}", command.as_std()))
}

/// Installs or upgrades [`RELEASE`].
pub async fn install(chart: &str, values: &str) {
    let line =
        format!("upgrade --install {RELEASE} -n {RELEASE} --create-namespace --wait {values}");
    succeed(command("helm", &line).arg(chart)).await;
}

/// Polls until `check` passes. On a time-out, the test fails with its last error.
pub async fn until<T>(mut check: impl AsyncFnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check().await {
            Ok(value) => return value,
            Err(complaint) => assert!(Instant::now() < deadline, "gave up waiting: {complaint}"),
        }
        tokio::time::sleep(Duration::from_millis(700)).await;
    }
}

pub fn require(holds: bool, complaint: impl ToString) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| complaint.to_string())
}
