//! MCP servers for the tests: a strict one of ours, and the protocol's own example.

use std::path::{Path, PathBuf};

use super::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/mcp_server.mjs");
const EVERYTHING: &str = "@modelcontextprotocol/server-everything";
const EVERYTHING_VERSION: &str = "2026.8.31";

pub struct Mock {
    generation: &'static str,
    folder: TempDir,
    /// `None` for stdio.
    port: Option<Port>,
    process: Option<Process>,
}

impl Mock {
    /// `generation` is `old` or `new`.
    pub fn stdio(generation: &'static str) -> Self {
        Self {
            generation,
            folder: scratch_dir(),
            port: None,
            process: None,
        }
    }

    /// A server over stdio with these tools. Each answers with its arguments as structured content.
    pub fn offering(tools: Value) -> Self {
        let mock = Self::stdio("old");
        fs::write(mock.log().with_extension("tools"), tools.to_string()).unwrap();
        mock
    }

    pub async fn http(generation: &'static str) -> Self {
        let mut mock = Self::stdio(generation);
        mock.port = Some(Port::reserve());
        mock.restart().await;
        mock
    }

    /// Each transport in each generation, with its name in the settings.
    pub async fn of_each_kind() -> [(&'static str, Self); 4] {
        [
            ("old-stdio", Self::stdio("old")),
            ("new-stdio", Self::stdio("new")),
            ("old-http", Self::http("old").await),
            ("new-http", Self::http("new").await),
        ]
    }

    /// Over stdio that is the gateway's job.
    pub async fn restart(&mut self) {
        let Some(port) = &self.port else { return };
        self.process = None;
        let mut node = Command::new("node");
        node.args([SCRIPT, self.generation]).arg(self.log());
        let process = self.process.insert(Process::spawn(node.arg(port.number())));
        process.prints("listening").await;
    }

    /// Over stdio the server is behind a wrapper, which starts a child of its own.
    pub fn settings(&self) -> Value {
        let wrapper = r#"sleep 600 >/dev/null 2>&1 & echo "child $!" >>"$3"; node "$@""#;
        match &self.port {
            Some(port) => json!({
                "url": format!("http://{}/mcp", port.address()),
                "headers": {"Authorization": "Bearer the-servers-key"},
            }),
            None => {
                json!({"command": "sh", "args": ["-c", wrapper, "sh", SCRIPT, self.generation, self.log()]})
            }
        }
    }

    /// The rest of each line of its log that starts with `start`.
    pub fn noted(&self, start: &str) -> Vec<String> {
        let log = fs::read_to_string(self.log()).unwrap_or_default();
        let rests = log.lines().filter_map(|line| line.strip_prefix(start));
        rests.map(|rest| rest.trim().to_owned()).collect()
    }

    pub async fn notes(&self, line: &str) {
        let what = format!("the MCP server to note {line:?}");
        eventually(&what, async || !self.noted(line).is_empty()).await;
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("log")
    }
}

/// The example server's script. npm fetches it into the build folder the first time.
pub fn everything() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mcp-{EVERYTHING_VERSION}"));
    let installed = folder.join("installed");
    if !installed.exists() {
        let mut npm = Command::new("npm");
        npm.args([
            "install",
            "--no-audit",
            "--no-fund",
            "--ignore-scripts",
            "--prefix",
        ]);
        npm.arg(&folder)
            .arg(format!("{EVERYTHING}@{EVERYTHING_VERSION}"));
        let output = npm.output().expect("npm runs; tests/run installs it");
        assert!(output.status.success(), "{output:?}");
        fs::write(installed, "").unwrap();
    }
    folder.join(format!("node_modules/{EVERYTHING}/dist/index.js"))
}
