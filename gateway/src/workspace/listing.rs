//! What a folder of a workspace holds, from both layers.

use std::collections::{BTreeMap, HashSet};

use super::Workspace;
use super::folder::{Folder, OnDisk};
use crate::domain::{Error, Result, WorkspacePath};
use crate::store::{ListedFile, end_of_folder};

/// The most that one listing or search takes from each layer.
pub const MAX_ENTRIES: usize = 20_000;

pub struct Listed {
    pub is_folder: bool,
    pub bytes: usize,
    pub updated_at: i64,
    /// It is the configured folder's, or for a folder, all that is in it is.
    pub is_shared: bool,
    pub is_read_only: bool,
}

#[derive(Default)]
pub struct Listing {
    pub entries: BTreeMap<WorkspacePath, Listed>,
    /// There are more than [`MAX_ENTRIES`].
    pub is_cut: bool,
}

impl Workspace {
    /// The files and folders directly in `folder`.
    pub async fn list(&self, folder: &WorkspacePath) -> Result<Listing> {
        let (mut listing, prefix) = (Listing::default(), folder.prefix());
        let mut start = (!self.is_on_disk).then(|| prefix.clone());
        while let Some(from) = start.take() {
            let (files, has_more) = self.store().workspace_page(&self.id, folder, &from).await?;
            for file in files {
                let next = match file.path.as_str()[prefix.len()..].find('/') {
                    None => listing.add_own(file),
                    Some(end) => {
                        let path = WorkspacePath::stored(&file.path.as_str()[..prefix.len() + end]);
                        let next = end_of_folder(&path);
                        listing.entries.entry(path).or_insert(Listed {
                            is_folder: true,
                            ..Listed::own(&file)
                        });
                        next
                    }
                };
                start = has_more.then_some(next);
            }
            start = start.filter(|_| listing.has_room());
        }
        let wanted = folder.clone();
        let on_disk = self.in_folder(move |disk| {
            disk.find(&wanted).filter(|it| it.metadata.is_dir())?;
            Some(Vec::from_iter(disk.list(&wanted).take(MAX_ENTRIES + 1)))
        });
        match on_disk.await? {
            None if listing.entries.is_empty() && !folder.is_root() => Err(Error::PathNotFound),
            on_disk => Ok(self.with_shared(listing, on_disk.unwrap_or_default())),
        }
    }

    /// The files in `folder` and below it that are wanted.
    pub async fn files_below(
        &self,
        folder: &WorkspacePath,
        is_wanted: impl Fn(&WorkspacePath) -> bool + Send + 'static,
    ) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut start = (!self.is_on_disk).then(|| folder.prefix());
        while let Some(from) = start.take() {
            let (files, has_more) = self.store().workspace_page(&self.id, folder, &from).await?;
            start = files.last().filter(|_| has_more).map(|it| after(&it.path));
            for file in files.into_iter().filter(|it| is_wanted(&it.path)) {
                listing.add_own(file);
            }
            start = start.filter(|_| listing.has_room());
        }
        let folder = folder.clone();
        let on_disk = self
            .in_folder(move |disk| walk(disk, folder, is_wanted))
            .await?;
        Ok(self.with_shared(listing, on_disk))
    }

    fn with_shared(&self, mut listing: Listing, on_disk: Vec<(WorkspacePath, OnDisk)>) -> Listing {
        listing.is_cut |= on_disk.len() > MAX_ENTRIES;
        for (path, found) in on_disk {
            let is_folder = found.metadata.is_dir();
            let is_read_only = !is_folder && self.folder_wins(&path);
            if is_read_only || !listing.entries.contains_key(&path) {
                let (bytes, updated_at) = (found.metadata.len() as usize, found.updated_at());
                listing.entries.insert(
                    path,
                    Listed {
                        is_folder,
                        bytes,
                        updated_at,
                        is_shared: !self.is_on_disk,
                        is_read_only,
                    },
                );
            }
        }
        listing
    }
}

impl Listing {
    /// Returns where the next file may be.
    fn add_own(&mut self, file: ListedFile) -> String {
        let (next, listed) = (after(&file.path), Listed::own(&file));
        self.entries.insert(file.path, listed);
        next
    }

    /// To be asked only when more may follow.
    fn has_room(&mut self) -> bool {
        self.is_cut = self.entries.len() > MAX_ENTRIES;
        !self.is_cut
    }
}

impl Listed {
    fn own(file: &ListedFile) -> Self {
        Self {
            is_folder: false,
            bytes: file.bytes,
            updated_at: file.updated_at,
            is_shared: false,
            is_read_only: false,
        }
    }
}

/// No path holds a control character, so none lies between.
fn after(path: &WorkspacePath) -> String {
    format!("{path}\u{1}")
}

/// Links may form a cycle, so each folder is entered once. Git's own files are of no use to a search.
pub(super) fn walk(
    disk: &Folder,
    folder: WorkspacePath,
    is_wanted: impl Fn(&WorkspacePath) -> bool,
) -> Vec<(WorkspacePath, OnDisk)> {
    let (mut files, mut pending, mut entered) = (Vec::new(), vec![folder], HashSet::new());
    while let Some(folder) = pending.pop().filter(|_| files.len() <= MAX_ENTRIES) {
        for (path, found) in disk.list(&folder) {
            match found.metadata.is_dir() {
                true if path.name() != ".git" && entered.insert(found.target.clone()) => {
                    pending.push(path)
                }
                false if is_wanted(&path) => files.push((path, found)),
                _ => {}
            }
        }
    }
    files
}
