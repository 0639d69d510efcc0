//! An agent's configured folder, as one tenant may see it. Everything here blocks.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use claw_config::{Agent, SharedFiles};

use crate::domain::{Tenant, WorkspacePath};

/// Kubernetes mounts a ConfigMap or a Secret as links into the folder that this link names.
const MOUNTED_DATA: &str = "..data";

#[derive(Clone)]
pub struct Folder {
    pub root: PathBuf,
    /// `None` for the tenant `default`, which sees everything.
    shared: Option<SharedFiles>,
}

/// A file or a folder that the tenant may see.
#[derive(Clone)]
pub struct OnDisk {
    /// Without links.
    pub target: PathBuf,
    pub metadata: Metadata,
}

/// Where a name leads once its links are followed.
#[derive(Clone)]
pub struct Place {
    pub target: PathBuf,
    /// Relative to the folder, unless it is outside.
    pub inside: Option<PathBuf>,
}

impl OnDisk {
    pub fn updated_at(&self) -> i64 {
        let age = self
            .metadata
            .modified()
            .ok()
            .and_then(|it| it.duration_since(UNIX_EPOCH).ok());
        age.map_or(0, |it| it.as_millis() as i64)
    }
}

impl Folder {
    pub fn of(agent: &Agent, tenant: &Tenant) -> Option<Self> {
        Some(Self {
            root: agent.workspace.clone()?,
            shared: (!tenant.is_default()).then(|| agent.shared_files.clone()),
        })
    }

    pub fn find(&self, path: &WorkspacePath) -> Option<OnDisk> {
        self.open(&self.spelling(path)?, path)
    }

    /// What the tenant may see in a folder, in order.
    pub fn list(&self, folder: &WorkspacePath) -> impl Iterator<Item = (WorkspacePath, OnDisk)> {
        let shown = self.spelling(folder).and_then(|spelling| {
            let place = self.place(&spelling)?;
            self.shows(folder, &place, true)
                .then_some((spelling, place))
        });
        shown.into_iter().flat_map(move |(spelling, parent)| {
            let names = self.names_in(&spelling).into_iter();
            names.filter_map(move |(path, spelling)| {
                let found = self.open_in(&parent, &spelling, &path)?;
                Some((path, found))
            })
        })
    }

    /// Each entry's path and its spelling on the disk, whether the tenant may see it or not.
    pub fn names_in(&self, folder: &Path) -> Vec<(WorkspacePath, PathBuf)> {
        let entries = self
            .root
            .join(folder)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let mut names = Vec::from_iter(entries.filter_map(|entry| {
            let (name, spelling) = (entry.file_name(), folder.join(entry.file_name()));
            let is_hidden = name.to_str()?.starts_with("..") || name.to_str()?.contains('\\');
            Some((WorkspacePath::parse(spelling.to_str()?).ok()?, spelling)).filter(|_| !is_hidden)
        }));
        // Where a name is there in two spellings, the usual one wins, and else the upper case.
        names.sort_by_cached_key(|(path, spelling)| {
            (path.clone(), spelling != path.as_str(), spelling.clone())
        });
        names.dedup_by(|later, earlier| later.0 == earlier.0);
        names
    }

    pub fn place(&self, spelling: &Path) -> Option<Place> {
        let (root, target) = (
            self.root.canonicalize().ok()?,
            self.root.join(spelling).canonicalize().ok()?,
        );
        let inside = target.strip_prefix(&root).ok().map(|inside| {
            let data = root.join(MOUNTED_DATA).canonicalize().ok();
            data.and_then(|data| target.strip_prefix(data).ok())
                .unwrap_or(inside)
                .to_owned()
        });
        Some(Place { target, inside })
    }

    /// Both the name and what it leads to must be shared. Only a start-up file may be a link that
    /// leaves the folder, since no model or user chooses its name.
    pub fn shows(&self, path: &WorkspacePath, place: &Place, is_folder: bool) -> bool {
        let is_shared = |path: &Path| match &self.shared {
            None => true,
            Some(shared) if is_folder => shared.may_list(path),
            Some(shared) => shared.may_read(path),
        };
        let may_leave = !is_folder && path.is_start_up_file();
        is_shared(path.as_str().as_ref()) && place.inside.as_deref().map_or(may_leave, is_shared)
    }

    fn open(&self, spelling: &Path, path: &WorkspacePath) -> Option<OnDisk> {
        let place = self.place(spelling)?;
        let metadata = place.target.metadata().ok()?;
        self.shows(path, &place, metadata.is_dir())
            .then_some(OnDisk {
                target: place.target,
                metadata,
            })
    }

    /// Like [`Self::open`], with one system call for anything but a link.
    fn open_in(&self, parent: &Place, spelling: &Path, path: &WorkspacePath) -> Option<OnDisk> {
        let name = spelling.file_name()?;
        let target = parent.target.join(name);
        let metadata = target.symlink_metadata().ok()?;
        if metadata.is_symlink() {
            return self.open(spelling, path);
        }
        let inside = parent.inside.as_ref().map(|it| it.join(name));
        let place = Place { target, inside };
        self.shows(path, &place, metadata.is_dir())
            .then_some(OnDisk {
                target: place.target,
                metadata,
            })
    }

    /// The disk may have a name in another letter case or Unicode form than its path has.
    pub fn spelling(&self, path: &WorkspacePath) -> Option<PathBuf> {
        if self.root.join(path.as_str()).symlink_metadata().is_ok() {
            return Some(path.as_str().into());
        }
        let names = self.names_in(&self.spelling(&path.parent()?)?);
        Some(names.into_iter().find(|(it, _)| it == path)?.1)
    }
}
