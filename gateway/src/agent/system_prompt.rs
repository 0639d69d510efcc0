//! The system prompt, and the workspace's start-up files within it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use claw_config::Agent;

use crate::domain::Tenant;
use crate::transcript::decode_file;
use crate::workspace::Workspace;

const PREAMBLE: &str =
    "You are a helpful assistant, talking with the user in a chat that renders Markdown.";
const START_UP_FILES: [&str; 6] = [
    "AGENTS.md",
    "SOUL.md",
    "IDENTITY.md",
    "USER.md",
    "TOOLS.md",
    "BOOTSTRAP.md",
];
/// The rest of a file is not read, and so not counted either.
const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;

/// The start-up files that exist, each cut to the agent's limits.
#[derive(Debug, Default)]
pub struct ProjectContext {
    pub files: Vec<StartUpFile>,
}

#[derive(Debug)]
pub struct StartUpFile {
    pub name: &'static str,
    pub chars: usize,
    pub kept_chars: usize,
    kept: String,
}

impl ProjectContext {
    /// Read again for each turn, so that an edit or a deleted `BOOTSTRAP.md` takes effect at once.
    pub async fn read(agent: &Agent, tenant: &Tenant) -> Self {
        let Some(workspace) = Workspace::of(agent, tenant) else {
            return Self::default();
        };
        let (per_file, in_all) = (agent.bootstrap_max_chars, agent.bootstrap_total_max_chars);
        let reading =
            tokio::task::spawn_blocking(move || Self::read_from(&workspace, per_file, in_all));
        reading.await.unwrap_or_default()
    }

    /// It holds no time, path or id. The same files give the same bytes on every pod and turn,
    /// which providers' caches need.
    pub fn system_prompt(&self) -> String {
        let mut prompt = PREAMBLE.to_owned();
        if !self.files.is_empty() {
            prompt += "\n\n# Project Context";
        }
        for file in self.files.iter().filter(|file| file.kept_chars > 0) {
            prompt += &format!("\n\n## {}\n\n{}", file.name, file.kept);
        }
        if self.files.iter().any(|file| file.kept_chars < file.chars) {
            prompt += "\n\n## Bootstrap Context Notice\n\nSome of the workspace's files were too long, and are cut short or left out above.";
        }
        prompt
    }

    fn read_from(workspace: &Workspace, per_file: usize, mut room: usize) -> Self {
        let listing = workspace.root.read_dir().into_iter().flatten().flatten();
        let mut present = Vec::from_iter(listing.map(|entry| entry.file_name()));
        // Upper case sorts first, so it wins where a name is there in two spellings.
        present.sort();
        let mut files = Vec::new();
        for name in START_UP_FILES {
            let Some(spelling) = present
                .iter()
                .find(|spelling| spelling.eq_ignore_ascii_case(name))
                .filter(|spelling| workspace.shares_start_up_file(spelling.as_ref()))
            else {
                continue;
            };
            let text = match read_start(&workspace.root.join(spelling)) {
                Ok(bytes) => decode_file(&bytes),
                Err(error) => {
                    let folder = workspace.root.display();
                    tracing::warn!("cannot read {name} in {folder}: {error}");
                    continue;
                }
            };
            let chars = text.trim().chars().count();
            let kept_chars = chars.min(per_file).min(room);
            room -= kept_chars;
            if chars > 0 {
                files.push(StartUpFile {
                    name,
                    chars,
                    kept_chars,
                    kept: text.trim().chars().take(kept_chars).collect(),
                });
            }
        }
        Self { files }
    }
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
