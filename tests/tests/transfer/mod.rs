//! `claw-gateway export` and `import`.

mod bad_files;
mod named_tenant;
mod openclaw;
mod openclaw_workspaces;
mod released;
mod round_trip;
mod workspaces;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use claw_tests::{model::Answer, postgres::*, *};
use serde_json::{Value, json};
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

    /// A gateway, and a user of the tenant `ann`.
    async fn serve_ann(&self) -> (Deployment, Client) {
        let token =
            json!({"name": "ann", "token": "ann", "tenant": "ann", "scopes": ["operator.write"]});
        let config = json!({"gateway": {"auth": {"tokens": [token]}}});
        let gateway = self.plan().config(config).start().await;
        let [ann] = gateway.clients_with(["ann"]).await;
        (gateway, ann)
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

    /// Puts the database from a folder of `fixtures/` in place.
    async fn restore(&self, folder: &str) {
        if self.postgres.is_none() {
            std::fs::create_dir(self.path("data")).unwrap();
            let stored = fixture(folder).join("gateway.sqlite");
            std::fs::copy(stored, self.path("data/gateway.sqlite")).unwrap();
            return;
        }
        let mut psql = Command::new("psql");
        psql.args([
            "--no-psqlrc",
            "--set=ON_ERROR_STOP=1",
            &self.variable().1,
            "--file",
        ]);
        let restore = Process::spawn(psql.arg(fixture(folder).join("postgres.sql")));
        assert!(restore.exit_status().await.success());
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

/// The workspace files of an export, by `AGENT/PATH`.
fn files(export: &str) -> BTreeMap<String, Vec<u8>> {
    let files = lines(export).into_iter().filter(|it| it["type"] == "file");
    let entries = files.map(|line| {
        let [agent, path, content] =
            ["agent", "path", "content"].map(|it| line[it].as_str().unwrap());
        (
            format!("{agent}/{path}"),
            BASE64_STANDARD.decode(content).unwrap(),
        )
    });
    entries.collect()
}

/// The model's last request in a turn in which it has searched its memory.
async fn after_memory_search(client: &Client, session: &str, query: &str) -> String {
    let calling = Answer::stream().call("1", "memory_search", json!({"query": query}));
    let run = client
        .start(Run::new(session, [calling.finish(), Answer::text("done")]))
        .await;
    client.ending(&run.id).await;
    run.request(1).await.body.to_string()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures")
        .join(name)
}
