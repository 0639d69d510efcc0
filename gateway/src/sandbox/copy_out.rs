//! Saves what a command has changed in its copy. It loses no version that the command has not seen.

use std::collections::{HashMap, HashSet};

use aws_lc_rs::digest;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::notes::Notes;
use super::place::Lease;
use super::runner::Change;
use crate::blobs::check_file_size;
use crate::domain::{Error, Result, WorkspacePath};
use crate::transcript::new_id;
use crate::workspace::{File, Workspace};

const FILES_AT_ONCE: usize = 4;
/// Each further try means that yet another writer came first.
const TRIES: usize = 4;
const REPLACED: &str = "Changed by somebody else while the command ran. The command's version is saved, \
    and theirs is kept. See whether it is still needed, and tell the user";
const OLD_KEPT: &str = "Saved, but the old version is kept too, because another file that the command wrote was not saved";
const NOT_DELETED: &str = "Not deleted, because somebody else changed them while the command ran";
const KEPT: &str = "Not deleted, because a file that the command wrote was not saved. \
    To free storage, delete them in a command that writes nothing";
const MOVED: &str = "Not deleted but moved, because a file that the command wrote was not saved";
const UNSUPPORTED: &str =
    "Not saved, because a workspace holds only plain files with UTF-8 names, and no links";

#[derive(Clone)]
struct Written {
    path: String,
    base: Option<String>,
}

struct Deleted {
    path: String,
    base: String,
    /// Where the file is kept while a written one takes its name.
    moved_to: Option<WorkspacePath>,
}

struct Saved {
    version: String,
    /// Where the replaced version has gone, if it is kept.
    other: Option<WorkspacePath>,
    is_conflict: bool,
}

/// Returns the new version of each file that was saved.
pub async fn copy_out(
    workspace: &Workspace,
    lease: &Lease,
    changes: Vec<Change>,
    notes: &mut Notes,
) -> HashMap<String, String> {
    let (mut written, mut deleted, mut versions) = (Vec::new(), Vec::new(), HashMap::new());
    let mut has_unsaved_file = false;
    for change in changes {
        match change {
            Change::Written { path, base, bytes } => {
                match check_file_size("a file", bytes as usize) {
                    Ok(()) => written.push(Written { path, base }),
                    Err(error) => {
                        has_unsaved_file = true;
                        notes.add(not_saved(error), &path);
                    }
                }
            }
            Change::Deleted { path, base } => deleted.push(Deleted {
                path,
                base,
                moved_to: None,
            }),
            Change::Unsupported {
                path,
                is_regular_file,
            } => {
                has_unsaved_file |= is_regular_file;
                notes.add(UNSUPPORTED, &path);
            }
        }
    }
    // Any written file may hold the old content of another. So new files come first, then those that
    // replace a version, and deletions wait until all are saved.
    let (new, changed) = written.into_iter().partition(|it| it.base.is_none());
    let mut failed = save_all(workspace, lease, new, false, &mut versions, notes).await;
    if !has_unsaved_file && free_names(workspace, &failed, &mut deleted).await {
        let again = failed.into_iter().map(|(file, _)| file).collect();
        failed = save_all(workspace, lease, again, false, &mut versions, notes).await;
    }
    let keeps_old = has_unsaved_file || !failed.is_empty();
    failed.extend(save_all(workspace, lease, changed, keeps_old, &mut versions, notes).await);
    has_unsaved_file |= !failed.is_empty();
    for (file, error) in failed {
        notes.add(not_saved(error), &file.path);
    }
    for file in deleted {
        let path = WorkspacePath::stored(&file.path);
        if has_unsaved_file {
            match &file.moved_to {
                Some(place) if rename(workspace, place, &path, &file.base).await.is_err() => {
                    notes.add(MOVED, &format!("{path} (now {place})"));
                }
                _ => notes.add(KEPT, &file.path),
            }
            continue;
        }
        match delete(
            workspace,
            file.moved_to.as_ref().unwrap_or(&path),
            &file.base,
        )
        .await
        {
            Ok(()) => {}
            Err(Error::FileChanged) => notes.add(NOT_DELETED, &file.path),
            Err(error) => notes.add(
                format!("Not deleted, because {}", reason(error)),
                &file.path,
            ),
        }
    }
    versions
}

/// Moves away the deleted files that keep a file from replacing a folder, or a folder a file. It does so
/// only if each failure is of that kind, and returns whether it moved any.
async fn free_names(
    workspace: &Workspace,
    failed: &[(Written, Error)],
    deleted: &mut [Deleted],
) -> bool {
    if failed.is_empty() {
        return false;
    }
    let old = Names::of(deleted.iter().map(|it| it.path.as_str()));
    let lacks_name = |(file, error): &(Written, Error)| {
        matches!(error, Error::Invalid(_)) && old.clashes_with(&file.path)
    };
    if !failed.iter().all(lacks_name) {
        return false;
    }
    let new = Names::of(failed.iter().map(|(it, _)| it.path.as_str()));
    let mut has_moved = false;
    for file in deleted {
        if new.clashes_with(&file.path) {
            let path = WorkspacePath::stored(&file.path);
            let place = path.when_replaced(&new_id());
            if rename(workspace, &path, &place, &file.base).await.is_err() {
                break;
            }
            (file.moved_to, has_moved) = (Some(place), true);
        }
    }
    has_moved
}

struct Names<'a> {
    files: HashSet<&'a str>,
    folders: HashSet<&'a str>,
}

impl<'a> Names<'a> {
    fn of(paths: impl Iterator<Item = &'a str>) -> Self {
        let files = HashSet::from_iter(paths);
        let folders = files.iter().copied().flat_map(folders_of).collect();
        Self { files, folders }
    }

    fn clashes_with(&self, file: &str) -> bool {
        self.folders.contains(file) || folders_of(file).any(|it| self.files.contains(it))
    }
}

fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// Equal content is stored once, so this needs no room for a second copy.
async fn rename(
    workspace: &Workspace,
    from: &WorkspacePath,
    to: &WorkspacePath,
    version: &str,
) -> Result<()> {
    let found = workspace.find(from).await?;
    let file = found.filter(|it| it.own().is_some() && it.version() == version);
    let file = file.ok_or(Error::FileChanged)?;
    let content = workspace.download(&file).await?.chunks;
    workspace.put_bytes(to, None, None, content).await?;
    workspace.delete(&file).await
}

async fn save_all(
    workspace: &Workspace,
    lease: &Lease,
    files: Vec<Written>,
    keeps_old: bool,
    versions: &mut HashMap<String, String>,
    notes: &mut Notes,
) -> Vec<(Written, Error)> {
    let mut saving = stream::iter(files)
        .map(|file| async move { (save(workspace, lease, &file, keeps_old).await, file) })
        .buffer_unordered(FILES_AT_ONCE);
    let mut failed = Vec::new();
    while let Some((result, file)) = saving.next().await {
        match result {
            Ok(Saved {
                version,
                other,
                is_conflict,
            }) => {
                match other {
                    Some(other) if is_conflict => {
                        notes.add(REPLACED, &format!("{} (theirs is {other})", file.path))
                    }
                    Some(other) => {
                        notes.add(OLD_KEPT, &format!("{} (the old one is {other})", file.path))
                    }
                    None => {}
                }
                versions.insert(file.path, version);
            }
            Err(error) => failed.push((file, error)),
        }
    }
    failed
}

async fn save(
    workspace: &Workspace,
    lease: &Lease,
    file: &Written,
    keeps_old: bool,
) -> Result<Saved> {
    let (path, version) = (parse(&file.path)?, hash(lease, file).await?);
    if file.base.as_ref() == Some(&version) {
        return Ok(Saved {
            version,
            other: None,
            is_conflict: false,
        });
    }
    for _ in 0..TRIES {
        let current = workspace.find(&path).await?;
        let own_version = current
            .as_ref()
            .filter(|it| it.own().is_some())
            .map(File::version);
        if own_version.as_ref() == Some(&version) {
            return Ok(Saved {
                version,
                other: None,
                is_conflict: false,
            });
        }
        let is_conflict = own_version.is_some() && own_version != file.base;
        let is_kept = is_conflict || (keeps_old && own_version.is_some());
        let other = is_kept.then(|| path.when_replaced(&new_id()));
        let content = lease.read(&file.path).await.map_err(unreadable)?;
        let content = content.map_err(unreadable);
        match workspace
            .put_bytes(&path, current.as_ref(), other.as_ref(), content)
            .await
        {
            Err(Error::FileChanged) => {}
            result => {
                return result.map(|()| Saved {
                    version,
                    other,
                    is_conflict,
                });
            }
        }
    }
    Err(Error::FileChanged)
}

async fn delete(workspace: &Workspace, path: &WorkspacePath, base: &str) -> Result<()> {
    match workspace.find(path).await? {
        Some(file) if file.version() == base => workspace.delete(&file).await,
        Some(_) => Err(Error::FileChanged),
        None => Ok(()),
    }
}

/// A name that the workspace would spell otherwise could replace another file.
fn parse(name: &str) -> Result<WorkspacePath> {
    let why = match WorkspacePath::parse(name) {
        Ok(path) if path.as_str() == name => return Ok(path),
        Ok(path) if path.as_str().eq_ignore_ascii_case(name) => {
            "a name such as MEMORY.md, SKILL.md or skills must have just that letter case"
        }
        _ => {
            "a path must have at most 1024 bytes, be in Unicode's composed form, and have no backslash, control character or space around a name"
        }
    };
    Err(Error::Invalid(why.to_owned()))
}

async fn hash(lease: &Lease, file: &Written) -> Result<String> {
    let mut content = lease.read(&file.path).await.map_err(unreadable)?;
    let mut hash = digest::Context::new(&digest::SHA256);
    while let Some(chunk) = content.try_next().await.map_err(unreadable)? {
        hash.update(&chunk);
    }
    Ok(hex::encode(hash.finish()))
}

fn unreadable(error: std::io::Error) -> Error {
    Error::Failed(format!("they cannot be read: {error}"))
}

fn not_saved(error: Error) -> String {
    format!("Not saved, because {}", reason(error))
}

fn reason(error: Error) -> String {
    match error {
        Error::FileReadOnly => "they are the administrator's, and read-only".to_owned(),
        error => error.to_string(),
    }
}
