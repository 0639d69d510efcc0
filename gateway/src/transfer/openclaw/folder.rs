//! Finds the transcripts in OpenClaw's state folder, and their keys in `sessions.json`.
//!
//! The layout is `STATE/agents/AGENT/sessions/`, with the files that users sent in `STATE/media/inbound/`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use claw_config::MAIN_AGENT;
use serde_json::value::RawValue;

use super::message::file_name;
use super::settings::Settings;
use super::transcript::Transcript;
use super::workspace::import_workspaces;
use crate::transfer::import::Importer;
use crate::transfer::lines::decoded;

const INDEX: &str = "sessions.json";
/// By default OpenClaw lists at most 500 sessions, at some 20 kB each.
const MAX_INDEX_BYTES: u64 = 512 * 1024 * 1024;

#[derive(Clone)]
struct FoundSession {
    key: String,
    settings: Settings,
    /// `None` for a session that has had no message.
    file: Option<PathBuf>,
    /// Why its entry in the index cannot be read.
    problem: Option<String>,
}

/// Each folder's sessions by their transcripts' names, so that its index is read only once.
#[derive(Default)]
pub struct Listings(HashMap<PathBuf, HashMap<OsString, FoundSession>>);

impl Listings {
    fn session_of(&mut self, folder: &Path, transcript: &Path) -> anyhow::Result<FoundSession> {
        if !self.0.contains_key(folder) {
            // Of two keys for one transcript, the first wins.
            let sessions = sessions_in(folder)?.into_iter().rev();
            let named = sessions
                .filter_map(|found| Some((found.file.as_ref()?.file_name()?.to_owned(), found)));
            self.0.insert(folder.to_owned(), named.collect());
        }
        let name = transcript.file_name();
        let listed = name.and_then(|name| self.0[folder].get(name)).cloned();
        Ok(listed.unwrap_or_else(|| unlisted(transcript.to_owned(), false)))
    }
}

pub fn is_index(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.eq_ignore_ascii_case(INDEX))
}

/// `path` is the state folder, a folder below it, a `sessions.json` or a transcript.
pub async fn import_files(
    importer: &mut Importer<'_>,
    listings: &mut Listings,
    path: &Path,
) -> anyhow::Result<()> {
    if !path.is_dir() {
        let folder = path.parent().expect("a file is in a folder");
        let sessions = if is_index(path) {
            sessions_in(folder)?
        } else {
            vec![listings.session_of(folder, path)?]
        };
        return import_sessions(importer, folder, sessions).await;
    }
    let agents =
        [path.join("agents"), path.to_owned()].map(|agents| children(&agents).unwrap_or_default());
    let agents = agents.into_iter().flatten().chain([path.to_owned()]);
    let folders = agents.map(|agent| agent.join("sessions"));
    let mut found_any = false;
    for folder in folders.chain([path.to_owned()]).filter(|it| it.is_dir()) {
        match sessions_in(&folder) {
            Ok(sessions) if sessions.is_empty() => continue,
            Ok(sessions) => import_sessions(importer, &folder, sessions).await?,
            Err(error) => importer.fail(&error),
        }
        found_any = true;
    }
    let has_workspace = import_workspaces(importer, path).await?;
    if !found_any {
        let problem = format!(
            "{} holds no sessions.json and no .jsonl transcript. Newer releases of OpenClaw keep their history in SQLite: start that OpenClaw, and use --from",
            path.display()
        );
        ensure!(has_workspace, problem);
        importer.warn(&problem);
    }
    Ok(())
}

async fn import_sessions(
    importer: &mut Importer<'_>,
    folder: &Path,
    sessions: Vec<FoundSession>,
) -> anyhow::Result<()> {
    let absolute = std::fs::canonicalize(Path::new(".").join(folder))?;
    let above: Vec<_> = absolute.ancestors().skip(1).take(3).collect();
    let (agent, media) = match above[..] {
        [agent, agents, state] if agents.ends_with("agents") => (
            agent.file_name().and_then(|name| name.to_str()),
            Some(state.join("media/inbound")),
        ),
        _ => (None, None),
    };
    let agent = agent.unwrap_or(MAIN_AGENT);
    let files = sessions.iter().filter_map(|found| found.file.as_ref());
    let sizes = files.map(|file| file.metadata().map_or(0, |it| it.len()));
    importer.progress.inc_length(sizes.sum());
    for found in sessions {
        let (key, media) = (&found.key, media.as_deref());
        let read = if let Some(problem) = found.problem {
            let index = folder.join(INDEX);
            Err(anyhow!("its entry in {}: {problem}", index.display()))
        } else if let Some(file) = &found.file {
            let transcript = Transcript {
                file,
                media,
                agent,
                key,
            };
            transcript.read(importer, found.settings).await
        } else {
            let folder = folder.display();
            importer.warn(&format!(
                "{key} has no transcript in {folder}, so it is empty"
            ));
            let head = found.settings.into_head(key, 0);
            importer.begin(head, agent, |problem| problem).await
        };
        importer.finish(key, read).await?;
    }
    Ok(())
}

/// The sessions that the index lists, then the transcripts that it no longer lists.
fn sessions_in(folder: &Path) -> anyhow::Result<Vec<FoundSession>> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let files = children(folder).with_context(|| cannot_read(folder))?;
    let read = |file: &PathBuf| read_index(file).with_context(|| cannot_read(file));
    let index = files.iter().find(|file| is_index(file)).map(read);
    let has_index = index.is_some();
    let mut sessions = Vec::new();
    for (key, listed) in index.transpose()?.unwrap_or_default() {
        let settings = claw_protocol::from_json::<Settings>(listed.get().as_bytes());
        let (settings, problem) = match settings {
            Ok(settings) => (settings, None),
            Err(error) => (Settings::default(), Some(error.to_string())),
        };
        let names = [
            settings.session_file.clone(),
            settings.session_id.as_ref().map(|id| format!("{id}.jsonl")),
        ];
        let in_folder = |name: &Option<String>| Some(folder.join(file_name(name.as_ref()?)?));
        let file = names.iter().filter_map(in_folder).find(|it| it.is_file());
        sessions.push(FoundSession {
            key,
            settings,
            file,
            problem,
        });
    }
    let listed = BTreeSet::from_iter(sessions.iter().filter_map(|found| found.file.clone()));
    let is_unlisted = |file: &PathBuf| is_transcript(file) && !listed.contains(file);
    let others = files.into_iter().filter(is_unlisted);
    sessions.extend(others.map(|file| unlisted(file, has_index)));
    Ok(sessions)
}

fn read_index(file: &Path) -> anyhow::Result<BTreeMap<String, Box<RawValue>>> {
    ensure!(
        file.metadata()?.len() <= MAX_INDEX_BYTES,
        "it is larger than the limit of {} MiB",
        MAX_INDEX_BYTES >> 20
    );
    let mut json = Vec::new();
    decoded(std::fs::File::open(file)?).read_to_end(&mut json)?;
    Ok(claw_protocol::from_json(&json)?)
}

/// False for transcripts that the user deleted, and for OpenClaw's traces, checkpoints and backups.
fn is_transcript(file: &Path) -> bool {
    let name = lower_case_name(file);
    let is_live = name.ends_with(".jsonl")
        && !name.contains(".trajectory.")
        && !name.contains(".checkpoint.");
    file.is_file() && (is_live || name.contains(".jsonl.reset."))
}

/// A session for a transcript that no index lists. It is named after its file, and is archived if
/// OpenClaw no longer showed it.
fn unlisted(file: PathBuf, is_hidden: bool) -> FoundSession {
    let name = lower_case_name(&file);
    let mut settings = Settings::default();
    settings.archived = is_hidden || name.contains(".jsonl.reset.");
    FoundSession {
        key: name.replacen(".jsonl", "", 1),
        settings,
        file: Some(file),
        problem: None,
    }
}

fn lower_case_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default();
    name.to_string_lossy().to_lowercase()
}

fn children(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(Path::new(".").join(folder))?;
    let paths = listed.map(|child| Ok(folder.join(child?.file_name())));
    let mut paths = paths.collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
