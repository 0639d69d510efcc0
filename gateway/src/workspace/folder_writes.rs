//! Changing a workspace that is the configured folder itself. No write follows a link out of it.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use super::file::version_on_disk;
use super::folder::Folder;
use super::listing::walk;
use super::{File, Workspace};
use crate::blobs::check_file_size;
use crate::domain::{Error, Result, WorkspacePath};

/// Listings leave out a name that starts with two dots.
const DRAFT_PREFIX: &str = "..draft-";

/// Held from the check of a version until that is replaced.
static REPLACING: Mutex<()> = Mutex::new(());

impl Workspace {
    /// Returns the new version.
    pub(super) async fn put_on_disk(
        &self,
        path: &WorkspacePath,
        replaces: Option<&File>,
        keep_as: Option<&WorkspacePath>,
        mut body: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<String> {
        let wanted = path.clone();
        let (draft, target) = self.on_disk(move |disk| new_draft(disk, &wanted)).await?;
        let file = draft.as_file().try_clone().map_err(failed)?;
        let (mut file, mut bytes) = (tokio::fs::File::from(file), 0);
        while let Some(chunk) = body.try_next().await? {
            bytes += chunk.len();
            check_file_size("the file", bytes)?;
            file.write_all(&chunk).await.map_err(failed)?;
        }
        file.flush().await.map_err(failed)?;
        file.sync_all().await.map_err(failed)?;
        let (expected, keep_as) = (replaces.map(File::version), keep_as.cloned());
        self.on_disk(move |disk| {
            let _alone = REPLACING.lock();
            let old = target.symlink_metadata().ok();
            if old.as_ref().map(version_on_disk) != expected {
                return Err(ErrorKind::AlreadyExists.into());
            }
            if let Some(old) = old {
                draft.as_file().set_permissions(old.permissions())?;
                if let Some(keep_as) = keep_as {
                    fs::copy(&target, new_place(disk, &keep_as)?)?;
                }
            }
            Ok(version_on_disk(&draft.persist(target)?.metadata()?))
        })
        .await
    }

    /// Deletes a file, a link or a whole folder, and returns the number of files.
    pub(super) async fn delete_on_disk(&self, path: &WorkspacePath) -> Result<u64> {
        let path = path.clone();
        self.on_disk(move |disk| {
            let parent = path.parent().and_then(|it| disk.find(&it));
            let spelling = parent.and(disk.spelling(&path));
            let place = disk.root.join(spelling.ok_or(ErrorKind::NotFound)?);
            if !place.symlink_metadata()?.is_dir() {
                return fs::remove_file(place).map(|()| 1);
            }
            let files = walk(disk, path, |_| true).len() as u64;
            fs::remove_dir_all(place).map(|()| files)
        })
        .await
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Folder) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let done = self.in_folder(move |disk| Some(work(disk))).await?;
        done.ok_or(Error::PathNotFound)?.map_err(failed)
    }
}

/// An empty file beside the place of `path`, and that place.
fn new_draft(disk: &Folder, path: &WorkspacePath) -> io::Result<(NamedTempFile, PathBuf)> {
    fs::create_dir_all(&disk.root)?;
    let target = match disk.spelling(path) {
        None => new_place(disk, path)?,
        Some(spelling) => {
            let place = disk.place(&spelling).filter(|it| it.inside.is_some());
            place.ok_or_else(leads_outside)?.target
        }
    };
    let draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(target.parent().unwrap_or(Path::new("/")))?;
    Ok((draft, target))
}

/// For a name that is not on the disk. Creates the folders above it.
fn new_place(disk: &Folder, path: &WorkspacePath) -> io::Result<PathBuf> {
    let parent = path.parent().ok_or(ErrorKind::InvalidFilename)?;
    if disk.spelling(&parent).is_none() {
        match fs::create_dir(new_place(disk, &parent)?) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    let folder = disk.find(&parent).filter(|it| it.metadata.is_dir());
    Ok(folder.ok_or_else(leads_outside)?.target.join(path.name()))
}

fn leads_outside() -> io::Error {
    io::Error::other("a link on the path leads out of it")
}

fn failed(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotFound => Error::FileChanged,
        _ => Error::Invalid(format!("the agent's folder cannot be changed: {error}")),
    }
}
