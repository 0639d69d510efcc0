//! A file that has been found in a workspace.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use super::folder::OnDisk;
use crate::domain::WorkspacePath;
use crate::store::WorkspaceFile;

#[derive(Clone)]
pub struct File {
    pub path: WorkspacePath,
    pub is_read_only: bool,
    /// It lies under the tenant's own files, and cannot be deleted.
    pub is_shared: bool,
    pub(super) source: Source,
}

#[derive(Clone)]
pub(super) enum Source {
    Own(WorkspaceFile),
    Folder(OnDisk),
}

impl File {
    /// `None` for a file of the configured folder.
    pub fn own(&self) -> Option<&WorkspaceFile> {
        match &self.source {
            Source::Own(own) => Some(own),
            Source::Folder(_) => None,
        }
    }

    pub fn bytes(&self) -> usize {
        match &self.source {
            Source::Own(own) => own.stored.bytes,
            Source::Folder(file) => file.metadata.len() as usize,
        }
    }

    pub fn updated_at(&self) -> i64 {
        match &self.source {
            Source::Own(own) => own.updated_at,
            Source::Folder(file) => file.updated_at(),
        }
    }

    /// It changes with the content. For the tenant's own file it is the hash, and otherwise it holds only on this pod.
    pub fn version(&self) -> String {
        match &self.source {
            Source::Own(own) => own.stored.hash.clone(),
            Source::Folder(file) => version_on_disk(&file.metadata),
        }
    }
}

pub(super) fn version_on_disk(file: &Metadata) -> String {
    format!(
        "{}:{}:{}:{}.{}",
        file.dev(),
        file.ino(),
        file.len(),
        file.ctime(),
        file.ctime_nsec()
    )
}
