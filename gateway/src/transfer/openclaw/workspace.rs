//! Copies the workspaces and skills of OpenClaw's agents.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use walkdir::{DirEntry, WalkDir};

use super::agents::{agents_of, is_state_folder};
use super::left_out;
use crate::domain::{SKILLS_FOLDER, WorkspacePath};
use crate::store::FileRecord;
use crate::transcript::{MAX_ATTACHMENT_BYTES, type_by_name};
use crate::transfer::import::Importer;
use crate::transfer::progress::report;

/// Where OpenClaw also looks for skills in a workspace.
const MORE_SKILLS: &str = ".agents/skills";

/// A folder that is copied into an agent's workspace. All paths are without links.
struct Source<'a> {
    agent: &'a str,
    folder: PathBuf,
    /// What goes before its files' paths.
    prefix: &'a str,
    /// No link may lead out of this.
    bound: &'a Path,
    /// The state folder and every workspace, which are no part of a workspace that holds them.
    separate: &'a [PathBuf],
    /// The names in `folder` that an earlier source has taken.
    taken: BTreeSet<OsString>,
}

/// Returns whether `path` is a state folder with any workspace.
pub async fn import_workspaces(importer: &mut Importer<'_>, path: &Path) -> anyhow::Result<bool> {
    if !is_state_folder(path) {
        return Ok(false);
    }
    let state = path.canonicalize()?;
    let agents = agents_of(&state).context("the workspaces were not imported")?;
    let real = |folder: &Path| folder.canonicalize().ok().filter(|it| it.is_dir());
    let workspaces = agents.iter().filter_map(|agent| real(&agent.workspace));
    let separate = Vec::from_iter(workspaces.chain([state.clone()]));
    let (state_skills, mut found_any) = (real(&state.join(SKILLS_FOLDER)), false);
    let skills_prefix = format!("{SKILLS_FOLDER}/");
    for agent in &agents {
        let workspace = real(&agent.workspace).filter(|it| *it != state);
        let (id, written) = (&agent.id, agent.workspace.display());
        if workspace.is_none() && agent.is_configured {
            importer.warn(&format!("the workspace of {id} is left out: {written} is missing, or is the state folder itself"));
        }
        // In OpenClaw's order, in which the first skill of a name wins.
        let (mut sources, mut skills) = (Vec::new(), BTreeSet::new());
        if let Some(workspace) = &workspace {
            sources.push((workspace.clone(), "", workspace));
            let more = real(&workspace.join(MORE_SKILLS)).filter(|it| it.starts_with(workspace));
            sources.extend(more.map(|more| (more, &*skills_prefix, workspace)));
        }
        sources.extend(
            state_skills
                .iter()
                .map(|it| (it.clone(), &*skills_prefix, it)),
        );
        for (folder, prefix, bound) in sources {
            found_any = true;
            report(
                importer.progress,
                &format!("Reading {} for the agent {id}", folder.display()),
            );
            let (with_skills, taken) = match prefix {
                "" => (folder.join(SKILLS_FOLDER), BTreeSet::new()),
                _ => (folder.clone(), skills.clone()),
            };
            let entries = with_skills.read_dir().into_iter().flatten().flatten();
            let is_copied = |path: PathBuf| real(&path).is_some_and(|it| it.starts_with(bound));
            skills.extend(
                entries
                    .filter(|it| is_copied(it.path()))
                    .map(|it| it.file_name()),
            );
            let source = Source {
                agent: id,
                folder,
                prefix,
                bound,
                separate: &separate,
                taken,
            };
            source.copy(importer).await?;
        }
    }
    Ok(found_any)
}

impl Source<'_> {
    async fn copy(&self, importer: &mut Importer<'_>) -> anyhow::Result<()> {
        let walk = WalkDir::new(&self.folder).min_depth(1).follow_links(true);
        let (mut entries, origin) = (
            walk.sort_by_file_name().into_iter(),
            self.folder.display().to_string(),
        );
        while let Some(entry) = entries.next() {
            let leave_out = |path: &Path, why: &dyn std::fmt::Display| {
                importer.warn(&format!("{} is left out: {why}", path.display()));
            };
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    match error.path().filter(|it| it.is_symlink()) {
                        Some(link) => {
                            leave_out(link, &"it is a link that leads nowhere, or in a circle")
                        }
                        None => importer.fail(&anyhow!("{error}")),
                    }
                    continue;
                }
            };
            let is_folder = entry.file_type().is_dir();
            let path = match self.admit(&entry) {
                Ok(Some(path)) => path,
                refused => {
                    if let Err(why) = refused {
                        leave_out(entry.path(), &why);
                    }
                    if is_folder {
                        entries.skip_current_dir();
                    }
                    continue;
                }
            };
            if is_folder {
                continue;
            }
            match self.read(entry.path(), &path) {
                Ok(file) => match left_out::by_content(&file.content) {
                    Some(why) => leave_out(entry.path(), &why),
                    None => importer.add_file(&origin, file).await?,
                },
                Err(error) => {
                    importer.fail(&error.context(format!("cannot read {}", entry.path().display())))
                }
            }
        }
        Ok(())
    }

    /// Its path in the workspace, or `None` if another source has it. An error says why it is left out.
    fn admit(&self, entry: &DirEntry) -> anyhow::Result<Option<WorkspacePath>> {
        let inside = entry.path().strip_prefix(&self.folder)?;
        if self.prefix.is_empty() && inside == Path::new(MORE_SKILLS) && !entry.path_is_symlink() {
            return Ok(None);
        }
        let target = entry.path().canonicalize()?;
        let target_inside = target.strip_prefix(self.bound).ok();
        let target_inside = target_inside.context("it is a link that leaves the folder")?;
        if let Some(why) = left_out::by_path(inside).or(left_out::by_path(target_inside)) {
            bail!(why);
        }
        let holds_it =
            |other: &PathBuf| target.starts_with(other) && !self.bound.starts_with(other);
        ensure!(
            !self.separate.iter().any(holds_it),
            "it belongs to the state folder, or to another agent's workspace"
        );
        ensure!(
            entry.depth() > 1 || !self.taken.contains(entry.file_name()),
            "the workspace has a skill of that name"
        );
        if !entry.file_type().is_dir() {
            ensure!(entry.file_type().is_file(), "it is no regular file");
            ensure!(
                entry.metadata()?.len() <= MAX_ATTACHMENT_BYTES as u64,
                "it is over the limit of {MAX_ATTACHMENT_BYTES} bytes"
            );
        } else if entry.path_is_symlink() {
            // Otherwise a few links could multiply the files without end.
            let above = entry.path().parent().unwrap_or(&self.folder);
            ensure!(
                above.canonicalize()? == above,
                "it is a link to a folder, inside another such link"
            );
        }
        let inside = inside.to_str().context("its name is not UTF-8")?;
        Ok(Some(WorkspacePath::parse(&format!(
            "{}{inside}",
            self.prefix
        ))?))
    }

    fn read(&self, on_disk: &Path, path: &WorkspacePath) -> anyhow::Result<FileRecord> {
        let (file, mut content) = (File::open(on_disk)?, Vec::new());
        let changed = jiff::Timestamp::try_from(file.metadata()?.modified()?)?;
        // It may have grown since it was listed, and is then refused.
        file.take(MAX_ATTACHMENT_BYTES as u64 + 1)
            .read_to_end(&mut content)?;
        Ok(FileRecord {
            agent: self.agent.to_owned(),
            path: path.to_string(),
            mime_type: type_by_name(path.name()).to_owned(),
            updated_at: changed.as_millisecond(),
            attached: false,
            content,
        })
    }
}
