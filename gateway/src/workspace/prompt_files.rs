//! The start-up files and the skills of a workspace, as they are now.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use claw_config::Agent;

use super::Workspace;
use super::file::version_on_disk;
use super::folder::Folder;
use super::prompt_cache::{Cached, Key, Owner, Parsed, PromptCache, shortened};
use super::reading::read_start;
use super::skill::SkillHeader;
use crate::domain::{
    MEMORY_FILE, Result, SKILL_FILE, SKILLS_FOLDER, START_UP_FILES, WorkspacePath,
};
use crate::shares::compute;
use crate::store::PromptListing;
use crate::transcript::decode_file;

/// From each layer.
const MAX_SKILLS: usize = 300;
pub const MAX_PROMPT_FILES: usize = START_UP_FILES.len() + MAX_SKILLS;
/// The rest of a start-up file is not read, and so not counted either.
const MAX_START_UP_BYTES: usize = 4 << 20;
/// Holds the longest front matter in any encoding.
const MAX_SKILL_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct PromptFiles {
    /// Those that exist, in the prompt's order, each cut to the agent's limits.
    pub start_up: Vec<StartUpFile>,
    /// The configured folder's come first.
    pub skills: Vec<Skill>,
}

pub struct StartUpFile {
    pub path: WorkspacePath,
    pub version: String,
    pub chars: usize,
    pub kept_chars: usize,
    pub kept: String,
}

pub struct Skill {
    pub path: WorkspacePath,
    pub is_shared: bool,
    pub header: SkillHeader,
    pub state: SkillState,
}

#[derive(PartialEq)]
pub enum SkillState {
    Sound,
    /// The agent's `skills` setting does not name it.
    NotAllowed,
    Broken(String),
}

struct Found {
    version: String,
    cached: Arc<Cached>,
}

impl Workspace {
    /// To be asked for each turn, so that an edit or a deleted `BOOTSTRAP.md` takes effect at once.
    /// `listing` saves a read, if the caller has just made it.
    pub async fn prompt_files(
        &self,
        agent: &Agent,
        listing: Option<PromptListing>,
    ) -> Result<PromptFiles> {
        let (pod, max_chars) = (self.pod.clone(), agent.bootstrap_max_chars);
        let mut found = self
            .in_folder(move |disk| of_folder(disk, &pod.prompt_cache, max_chars))
            .await?;
        let own = match listing {
            _ if self.is_on_disk => Vec::new(),
            Some(listing) => listing,
            None => {
                self.store()
                    .prompt_listing(&self.id, MAX_PROMPT_FILES)
                    .await?
            }
        };
        for (path, hash) in own {
            if !(self.folder_wins(&path) && found.contains_key(&path)) {
                let own = self.own_prompt_file(&path, hash, max_chars).await?;
                found.extend(own.map(|own| (path, own)));
            }
        }
        Ok(PromptFiles {
            start_up: start_up_files(&found, agent),
            skills: self.skills(&found, agent),
        })
    }

    /// `None` if it has just been deleted, or if a shared file hides it.
    async fn own_prompt_file(
        &self,
        path: &WorkspacePath,
        version: String,
        max_chars: usize,
    ) -> Result<Option<Found>> {
        let key = |version: &str| {
            Key::new(
                Owner::Tenant(self.id.tenant.clone()),
                path,
                version,
                max_chars,
            )
        };
        if let Some(cached) = self.pod.prompt_cache.get(&key(&version)) {
            return Ok(Some(Found { version, cached }));
        }
        let Some(file) = self.find(path).await?.filter(|it| it.own().is_some()) else {
            return Ok(None);
        };
        let (version, bytes) = (file.version(), bytes_to_read(path).min(file.bytes()));
        let room = self.reserve(bytes).await;
        let (content, pod, key) = (
            self.start_of(&file, bytes).await?,
            self.pod.clone(),
            key(&version),
        );
        let cached = compute(room, move || {
            pod.prompt_cache.add(key, &text_of(&content), None)
        })
        .await?;
        Ok(Some(Found { version, cached }))
    }

    fn skills(&self, found: &BTreeMap<WorkspacePath, Found>, agent: &Agent) -> Vec<Skill> {
        let mut skills = Vec::from_iter(found.iter().filter_map(|(path, Found { cached, .. })| {
            let Parsed::Skill(parsed) = &cached.parsed else {
                return None;
            };
            let mut header = parsed.clone().unwrap_or_default();
            if header.name.is_empty() {
                header.name = path.parent()?.name().to_owned();
            }
            let is_named = |names: &Vec<String>| {
                names
                    .iter()
                    .any(|it| it.trim().eq_ignore_ascii_case(&header.name))
            };
            let state = match parsed {
                Err(problem) => SkillState::Broken(problem.clone()),
                Ok(_) if agent.skills.as_ref().is_none_or(is_named) => SkillState::Sound,
                Ok(_) => SkillState::NotAllowed,
            };
            Some(Skill {
                path: path.clone(),
                is_shared: cached.place.is_some() && !self.is_on_disk,
                header,
                state,
            })
        }));
        skills.sort_by_key(|skill| skill.is_shared != self.folder_wins(&skill.path));
        let mut names = HashSet::new();
        for skill in skills.iter_mut().filter(|it| it.state == SkillState::Sound) {
            if !names.insert(skill.header.name.to_lowercase()) {
                skill.state = SkillState::Broken("another skill has the same name".to_owned());
            }
        }
        skills.sort_by_key(|skill| !skill.is_shared);
        skills
    }
}

fn start_up_files(found: &BTreeMap<WorkspacePath, Found>, agent: &Agent) -> Vec<StartUpFile> {
    let mut room = agent.bootstrap_total_max_chars;
    let files = START_UP_FILES
        .into_iter()
        .map(WorkspacePath::stored)
        .filter_map(|path| {
            let Found { version, cached } = found.get(&path)?;
            let &Parsed::StartUp(ref text, chars) = &cached.parsed else {
                return None;
            };
            let kept_chars = chars.min(agent.bootstrap_max_chars).min(room);
            room -= kept_chars;
            let kept = shortened(text, kept_chars, path.as_str() == MEMORY_FILE);
            Some(StartUpFile {
                path,
                version: version.clone(),
                chars,
                kept_chars,
                kept,
            })
        });
    files.collect()
}

fn of_folder(
    disk: &Folder,
    cache: &PromptCache,
    max_chars: usize,
) -> BTreeMap<WorkspacePath, Found> {
    let mut names = disk.names_in(Path::new(""));
    let skills = names
        .iter()
        .find(|(path, _)| path.as_str() == SKILLS_FOLDER);
    let skills = skills.map_or_else(Vec::new, |(_, spelling)| skills_in(disk, spelling, true));
    names.retain(|(path, _)| path.is_start_up_file());
    let files = names.into_iter().chain(skills.into_iter().take(MAX_SKILLS));
    files
        .filter_map(|(path, spelling)| {
            let version = version_on_disk(&disk.root.join(&spelling).metadata().ok()?);
            let key = Key::new(
                Owner::Folder(disk.root.clone(), spelling.clone()),
                &path,
                &version,
                max_chars,
            );
            let cached = cache.get(&key).or_else(|| {
                let (place, folder) = (disk.place(&spelling)?, disk.root.display());
                let content = read_start(&place.target, bytes_to_read(&path));
                let content = content
                    .inspect_err(|error| tracing::warn!("cannot read {path} in {folder}: {error}"))
                    .ok()?;
                let cached = cache.add(key, &text_of(&content), Some(place));
                if let Parsed::Skill(Err(problem)) = &cached.parsed {
                    tracing::warn!("the skill {path} in {folder} is skipped: {problem}");
                }
                Some(cached)
            })?;
            disk.shows(&path, cached.place.as_ref()?, false)
                .then_some((path, Found { version, cached }))
        })
        .collect()
}

/// A folder without a `SKILL.md` may be a group of skills.
fn skills_in(disk: &Folder, folder: &Path, may_group: bool) -> Vec<(WorkspacePath, PathBuf)> {
    let skills = disk
        .names_in(folder)
        .into_iter()
        .flat_map(|(path, spelling)| {
            let usual = spelling.join(SKILL_FILE);
            if disk.root.join(&usual).exists() {
                return vec![(WorkspacePath::stored(format!("{path}/{SKILL_FILE}")), usual)];
            }
            match disk
                .names_in(&spelling)
                .into_iter()
                .find(|(path, _)| path.is_skill())
            {
                None if may_group => skills_in(disk, &spelling, false),
                found => Vec::from_iter(found),
            }
        });
    skills.collect()
}

fn bytes_to_read(path: &WorkspacePath) -> usize {
    if path.is_skill() {
        MAX_SKILL_BYTES
    } else {
        MAX_START_UP_BYTES
    }
}

/// A file's start may end within a character, which would make UTF-8 look like another encoding.
fn text_of(start: &[u8]) -> String {
    let end = match str::from_utf8(start) {
        Err(error) if error.error_len().is_none() && start.len() >= MAX_SKILL_BYTES => {
            error.valid_up_to()
        }
        _ => start.len(),
    };
    decode_file(&start[..end])
}
