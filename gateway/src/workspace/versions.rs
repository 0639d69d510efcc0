//! The version of every file in a workspace, and a cheap way to tell that none has changed.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_128;

use super::Workspace;
use super::file::version_on_disk;
use super::listing::walk;
use crate::domain::{Result, WorkspacePath};
use crate::store::WorkspaceTotals;

pub struct Summary {
    pub files: u64,
    pub bytes: u64,
    own: WorkspaceTotals,
    /// The configured folder's files, each with its version.
    shared: Vec<(WorkspacePath, String)>,
}

impl Summary {
    /// It changes with any file.
    pub fn mark(&self) -> String {
        let shared = self
            .shared
            .iter()
            .map(|(path, version)| xxh3_128(format!("{path}\n{version}").as_bytes()));
        format!("{:?} {:x}", self.own, shared.fold(0, u128::wrapping_add))
    }
}

impl Workspace {
    pub async fn summary(&self) -> Result<Summary> {
        let on_disk = self.in_folder(|disk| walk(disk, WorkspacePath::default(), |_| true));
        let (own, on_disk) = tokio::join!(self.store().workspace_totals(&self.id), on_disk);
        let (own, mut on_disk) = (own?, on_disk?);
        on_disk.retain(|(_, it)| it.metadata.is_file());
        let shared_bytes: u64 = on_disk.iter().map(|(_, it)| it.metadata.len()).sum();
        Ok(Summary {
            files: own.files.cast_unsigned() + on_disk.len() as u64,
            bytes: own.bytes.cast_unsigned() + shared_bytes,
            own,
            shared: on_disk
                .into_iter()
                .map(|(path, it)| (path, version_on_disk(&it.metadata)))
                .collect(),
        })
    }

    /// Each path's version, and the mark of just these versions. They may be newer than `summary`.
    pub async fn versions(
        &self,
        mut summary: Summary,
    ) -> Result<(HashMap<String, String>, String)> {
        let mut versions;
        (versions, summary.own) = self.store().workspace_hashes(&self.id).await?;
        let mark = summary.mark();
        for (path, version) in summary.shared {
            if self.folder_wins(&path) || !versions.contains_key(path.as_str()) {
                versions.insert(path.as_str().to_owned(), version);
            }
        }
        Ok((versions, mark))
    }
}
