//! `claw-gateway export` and `import`.

mod bad_files;
mod openclaw;
mod released;
mod round_trip;

use std::path::{Path, PathBuf};
use std::process::Command;

use claw_tests::{postgres::*, *};
use serde_json::Value;
use tempfile::TempDir;

/// A database, and a folder for the files that go in and out of it.
struct Place {
    folder: TempDir,
    postgres: Option<Database>,
}

struct Outcome {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

impl Place {
    fn sqlite() -> Self {
        Self {
            folder: scratch_dir(),
            postgres: None,
        }
    }

    async fn postgres() -> Self {
        Self {
            folder: scratch_dir(),
            postgres: Some(fresh_database().await),
        }
    }

    async fn both() -> [Self; 2] {
        [Self::sqlite(), Self::postgres().await]
    }

    fn variable(&self) -> (&'static str, String) {
        match &self.postgres {
            Some(database) => ("CLAW_DATABASE_URL", database.url().to_owned()),
            None => ("CLAW_DATA_DIR", self.path("data").display().to_string()),
        }
    }

    fn plan(&self) -> Plan {
        let (name, value) = self.variable();
        Plan::new(Shape::Single).variable(name, &value)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = claw_gateway(self.folder.path());
        command.envs([self.variable()]).args(arguments);
        // A flag must beat it.
        command.env("OPENCLAW_GATEWAY_PASSWORD", "of another gateway");
        command
    }

    async fn run(&self, arguments: &[&str]) -> Outcome {
        let process = Process::spawn(&mut self.command(arguments));
        let succeeded = process.exit_status().await.success();
        Outcome {
            succeeded,
            stdout: process.stdout(),
            stderr: process.stderr(),
        }
    }

    async fn succeeds(&self, arguments: &[&str]) -> Outcome {
        let outcome = self.run(arguments).await;
        assert!(outcome.succeeded, "{arguments:?}: {}", outcome.stderr);
        outcome
    }

    async fn export(&self) -> String {
        self.succeeds(&["export"]).await.stdout
    }

    /// Imports `content` from a file named `in.jsonl`.
    async fn import(&self, content: impl AsRef<[u8]>) -> Outcome {
        std::fs::write(self.path("in.jsonl"), content).unwrap();
        self.run(&["import", "in.jsonl"]).await
    }

    async fn keys(&self) -> Vec<String> {
        let sessions = lines(&self.export().await)
            .into_iter()
            .filter(|line| line["type"] == "session");
        sessions
            .map(|line| line["key"].as_str().unwrap().to_owned())
            .collect()
    }
}

impl Outcome {
    #[track_caller]
    fn assert(&self, succeeded: bool, words: &str) {
        let Self { stdout, stderr, .. } = self;
        assert!(
            self.succeeded == succeeded && (stdout.contains(words) || stderr.contains(words)),
            "expected {words:?} in\n{stdout}{stderr}"
        );
    }
}

fn lines(export: &str) -> Vec<Value> {
    export.lines().map(|line| line.parse().unwrap()).collect()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures")
        .join(name)
}
