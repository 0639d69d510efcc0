//! Saves what a command has changed in its copy. It loses no version that the command has not seen.

use std::collections::HashMap;

use aws_lc_rs::digest;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::notes::Notes;
use super::runner::{Change, Lease};
use crate::blobs::check_file_size;
use crate::domain::{Error, Result, WorkspacePath};
use crate::transcript::new_id;
use crate::workspace::{File, Workspace};

const FILES_AT_ONCE: usize = 4;
/// Each further try means that yet another writer came first.
const TRIES: usize = 4;
const REPLACED: &str = "Changed by somebody else while the command ran. The command's version is saved, \
    and theirs is kept. See whether it is still needed, and tell the user";
const NOT_DELETED: &str = "Not deleted, because somebody else changed them while the command ran";
const UNSUPPORTED: &str =
    "Not saved, because a workspace holds only plain files with UTF-8 names, and no links";

#[derive(Clone)]
struct Written {
    path: String,
    base: Option<String>,
    bytes: u64,
}

struct Saved {
    version: String,
    /// Where another writer's version has gone.
    other: Option<WorkspacePath>,
}

/// Returns the new version of each file that was saved.
pub async fn copy_out(
    workspace: &Workspace,
    lease: &Lease,
    changes: Vec<Change>,
    notes: &mut Notes,
) -> HashMap<String, String> {
    let (mut written, mut deleted, mut versions) = (Vec::new(), Vec::new(), HashMap::new());
    for change in changes {
        match change {
            Change::Written { path, base, bytes } => written.push(Written { path, base, bytes }),
            Change::Deleted { path, base } => deleted.push((path, base)),
            Change::Unsupported { path } => notes.add(UNSUPPORTED, &path),
        }
    }
    // Writes go first, so that a file which was moved is never only deleted.
    let mut failed = save_all(workspace, lease, written, &mut versions, notes).await;
    let mut needed = Vec::new();
    for (file, error) in &failed {
        // Deleting may free the name or the storage that these lack.
        if !matches!(error, Error::Invalid(_) | Error::StorageLimit(_))
            || parse(&file.path).is_err()
        {
            needed.extend(hash(lease, file).await);
        }
    }
    let may_retry = !deleted.is_empty();
    for (path, base) in deleted {
        if needed.contains(&base) {
            notes.add(
                "Not deleted, because the new place of their content was not saved",
                &path,
            );
            continue;
        }
        match delete(workspace, &path, &base).await {
            Ok(()) => {}
            Err(Error::FileChanged) => notes.add(NOT_DELETED, &path),
            Err(error) => notes.add(format!("Not deleted, because {}", reason(error)), &path),
        }
    }
    if may_retry {
        let again = failed.into_iter().map(|(file, _)| file).collect();
        failed = save_all(workspace, lease, again, &mut versions, notes).await;
    }
    for (file, error) in failed {
        notes.add(format!("Not saved, because {}", reason(error)), &file.path);
    }
    versions
}

async fn save_all(
    workspace: &Workspace,
    lease: &Lease,
    files: Vec<Written>,
    versions: &mut HashMap<String, String>,
    notes: &mut Notes,
) -> Vec<(Written, Error)> {
    let mut saving = stream::iter(files)
        .map(|file| async move { (save(workspace, lease, &file).await, file) })
        .buffer_unordered(FILES_AT_ONCE);
    let mut failed = Vec::new();
    while let Some((result, file)) = saving.next().await {
        match result {
            Ok(Saved { version, other }) => {
                if let Some(other) = other {
                    notes.add(REPLACED, &format!("{} (theirs is {other})", file.path));
                }
                versions.insert(file.path, version);
            }
            Err(error) => failed.push((file, error)),
        }
    }
    failed
}

async fn save(workspace: &Workspace, lease: &Lease, file: &Written) -> Result<Saved> {
    let (path, version) = (parse(&file.path)?, hash(lease, file).await?);
    if file.base.as_ref() == Some(&version) {
        return Ok(Saved {
            version,
            other: None,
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
            });
        }
        let is_conflict = own_version.is_some() && own_version != file.base;
        let other = is_conflict.then(|| path.when_replaced(&new_id()));
        let content = lease.read(&file.path).await.map_err(unreadable)?;
        let content = content.map_err(unreadable);
        match workspace
            .put_bytes(&path, current.as_ref(), other.as_ref(), content)
            .await
        {
            Err(Error::FileChanged) => {}
            result => return result.map(|()| Saved { version, other }),
        }
    }
    Err(Error::FileChanged)
}

async fn delete(workspace: &Workspace, path: &str, base: &str) -> Result<()> {
    match workspace.find(&WorkspacePath::stored(path)).await? {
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
    check_file_size("a file", file.bytes as usize)?;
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

fn reason(error: Error) -> String {
    match error {
        Error::FileReadOnly => "they are the administrator's, and read-only".to_owned(),
        error => error.to_string(),
    }
}
