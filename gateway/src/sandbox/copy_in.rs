//! Brings a copy up to date with its workspace, before a command.

use std::collections::HashMap;
use std::io;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::notes::Notes;
use super::place::Lease;
use crate::domain::{Error, WorkspacePath};
use crate::workspace::Workspace;

const FILES_AT_ONCE: usize = 4;
const HIDDEN: &str =
    "Left out of the command's folder, because a file has the name of their folder";
const TOO_LARGE: &str =
    "Left out of the command's folder, because they are too large or cannot be read";

/// If nothing has changed, this costs one query, and a look at the configured folder.
pub async fn copy_in(
    workspace: &Workspace,
    lease: &mut Lease,
    notes: &mut Notes,
) -> io::Result<()> {
    let summary = workspace.summary().await.map_err(io::Error::other)?;
    lease.reserve(summary.files, summary.bytes).await?;
    if lease.mark() == Some(summary.mark()) {
        return Ok(());
    }
    let (mut versions, mark) = workspace
        .versions(summary)
        .await
        .map_err(io::Error::other)?;
    let hidden = hidden_by_a_file(&versions);
    for path in &hidden {
        versions.remove(path);
        notes.add(HIDDEN, path);
    }
    let mut is_complete = hidden.is_empty();
    let lacking = lease.reduce_to(versions.clone()).await?;
    let (lease, versions) = (&*lease, &versions);
    let mut adding = stream::iter(lacking)
        .map(|path| async move { io::Result::Ok((add(workspace, lease, &path).await?, path)) })
        .buffer_unordered(FILES_AT_ONCE);
    while let Some((added, path)) = adding.try_next().await? {
        is_complete &= matches!(&added, Added::Version(it) if versions.get(&path) == Some(it));
        if matches!(added, Added::Unreadable) {
            notes.add(TOO_LARGE, &path);
        }
    }
    lease.add_git_folders().await?;
    if is_complete {
        lease.set_mark(mark).await?;
    }
    Ok(())
}

/// Two writers at once, or the two layers, can leave both `a` and `a/b`. A disk can have only one.
fn hidden_by_a_file(versions: &HashMap<String, String>) -> Vec<String> {
    let is_hidden = |path: &&String| {
        let mut ends = path.match_indices('/');
        ends.any(|(end, _)| versions.contains_key(&path[..end]))
    };
    versions.keys().filter(is_hidden).cloned().collect()
}

enum Added {
    Version(String),
    Gone,
    Unreadable,
}

/// Takes the newest version, which may not be the one that was listed.
async fn add(workspace: &Workspace, lease: &Lease, path: &str) -> io::Result<Added> {
    let file = workspace.find(&WorkspacePath::stored(path)).await;
    let Some(file) = file.map_err(io::Error::other)? else {
        return Ok(Added::Gone);
    };
    let content = match workspace.download(&file).await {
        Err(Error::FileTooLarge(_) | Error::UnsupportedFile(_)) => return Ok(Added::Unreadable),
        other => other.map_err(io::Error::other)?.chunks,
    };
    let content = content.map_err(io::Error::other);
    lease
        .add(path.to_owned(), file.version(), file.updated_at(), content)
        .await?;
    Ok(Added::Version(file.version()))
}
