//! A workspace's files on the local disk, and which version each has. Everything here blocks.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use rustix::fs::{FileType, Mode, OFlags, Stat};

use super::folders::Folder;
use super::messages::Change;
use crate::confine::tree;

/// With its folders.
const MAX_ENTRIES: usize = 50_000;
/// Paths are kept in memory. This is twice what a workspace takes, so that a path a little over that costs only its own file.
const MAX_PATH_BYTES: usize = 2048;
const MAX_TOTAL_PATH_BYTES: usize = 8 << 20;
/// Git knows a repository by these, beside `HEAD`. They may be empty, and are then not saved.
const GIT_FOLDERS: [&str; 2] = ["objects", "refs"];
/// A workspace stores no modes, so a file that starts like a program may be run.
const PROGRAM_STARTS: [&[u8]; 2] = [b"#!", b"\x7fELF"];

pub struct LocalCopy {
    folder: Folder,
    files: HashMap<String, Entry>,
    /// Changed files that are not yet said to be saved.
    unsaved: HashMap<String, Stamp>,
    /// What its user last said that the copy stands for. Any change clears it.
    pub mark: Option<String>,
    pub changed_at: Instant,
    pub disk_bytes: u64,
}

struct Entry {
    version: String,
    stamp: Stamp,
}

/// It changes with the content. A command cannot set the time of the last change.
#[derive(Clone, Copy, PartialEq)]
struct Stamp([i128; 4]);

impl Stamp {
    fn of(it: &Stat) -> Self {
        Self([
            it.st_ino.into(),
            it.st_size.into(),
            it.st_ctime.into(),
            it.st_ctime_nsec.into(),
        ])
    }
}

impl LocalCopy {
    pub fn new(folder: Folder) -> Self {
        Self {
            folder,
            files: HashMap::new(),
            unsaved: HashMap::new(),
            mark: None,
            changed_at: Instant::now(),
            disk_bytes: 0,
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn count(&self) -> usize {
        self.files.len()
    }

    /// Removes each file that is not in `wanted` with its version, and returns the paths that are lacking.
    pub fn reduce_to(&mut self, wanted: &HashMap<String, String>) -> io::Result<Vec<String>> {
        let outdated = self
            .files
            .iter()
            .filter(|(path, it)| wanted.get(*path) != Some(&it.version));
        for path in Vec::from_iter(outdated.map(|(path, _)| path.clone())) {
            self.remove(&path)?;
        }
        let lacking = wanted.keys().filter(|path| !self.files.contains_key(*path));
        Ok(lacking.cloned().collect())
    }

    /// An empty file at a path that the copy lacks.
    pub fn create(&mut self, path: &str) -> io::Result<File> {
        let place = self.place(path)?;
        fs::create_dir_all(place.parent().unwrap_or(&place))?;
        // Only empty folders can be there.
        if place.is_dir() {
            fs::remove_dir_all(&place)?;
        }
        File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(place)
    }

    /// Notes a file from [`Self::create`], once it is filled.
    pub fn add(
        &mut self,
        path: String,
        version: String,
        file: &File,
        updated_at: i64,
    ) -> io::Result<()> {
        let mut start = [0; 4];
        let count = file.read_at(&mut start, 0)?;
        if PROGRAM_STARTS
            .iter()
            .any(|it| start[..count].starts_with(it))
        {
            file.set_permissions(Permissions::from_mode(0o755))?;
        }
        file.set_modified(UNIX_EPOCH + Duration::from_millis(updated_at.max(0).cast_unsigned()))?;
        let stamp = Stamp::of(&rustix::fs::fstat(file)?);
        self.files.insert(path, Entry { version, stamp });
        self.note_change();
        Ok(())
    }

    pub fn add_git_folders(&self) -> io::Result<()> {
        for folder in self.files.keys().flat_map(|it| git_folders_beside(it)) {
            match fs::create_dir(self.path().join(folder)) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// What a command has changed. After an error, the copy is of no further use.
    pub fn changes(&mut self, max_disk_bytes: u64) -> io::Result<Vec<Change>> {
        let root = self.path().to_owned();
        let mut unseen = std::mem::take(&mut self.files);
        self.files.reserve(unseen.len());
        let (mut changes, mut count, mut disk_bytes) = (Vec::new(), 0, 0_u64);
        let mut path_bytes = 0;
        tree::walk(&root, &mut |path, stat| {
            (count, disk_bytes) = (count + 1, disk_bytes.saturating_add(tree::disk_bytes(stat)));
            if count > MAX_ENTRIES || disk_bytes > max_disk_bytes {
                let mebibytes = max_disk_bytes >> 20;
                return Err(io::Error::other(format!(
                    "it has more than {MAX_ENTRIES} files and folders, or more than {mebibytes} MiB"
                )));
            }
            path_bytes += path.as_os_str().len();
            if path.as_os_str().len() > MAX_PATH_BYTES || path_bytes > MAX_TOTAL_PATH_BYTES {
                let mebibytes = MAX_TOTAL_PATH_BYTES >> 20;
                return Err(io::Error::other(format!(
                    "it has a path of more than {MAX_PATH_BYTES} bytes, or more than {mebibytes} MiB of paths"
                )));
            }
            match (tree::kind(stat), path.to_str()) {
                (FileType::Directory, _) => {}
                (FileType::RegularFile, Some(name)) => match unseen.remove_entry(name) {
                    Some((path, entry)) if entry.stamp == Stamp::of(stat) => {
                        self.files.insert(path, entry);
                    }
                    known => {
                        self.unsaved.insert(name.to_owned(), Stamp::of(stat));
                        changes.push(Change::Written {
                            path: name.to_owned(),
                            base: known.map(|(_, entry)| entry.version),
                            bytes: stat.st_size.cast_unsigned(),
                        });
                    }
                },
                (kind, _) => {
                    fs::remove_file(root.join(path))?;
                    let path = path.to_string_lossy().into_owned();
                    // The workspace keeps its file, if a link has taken that file's place.
                    unseen.remove(&path);
                    changes.push(Change::Unsupported {
                        path,
                        is_regular_file: kind == FileType::RegularFile,
                    });
                }
            }
            Ok(())
        })?;
        let deleted = unseen.into_iter();
        changes.extend(deleted.map(|(path, it)| Change::Deleted {
            path,
            base: it.version,
        }));
        self.disk_bytes = disk_bytes;
        if !changes.is_empty() {
            self.note_change();
        }
        Ok(changes)
    }

    pub fn open(&self, path: &str) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(self.place(path)?, flags, Mode::empty())?.into())
    }

    /// Takes the new version of each written file that was saved, and removes the others.
    pub fn settle(&mut self, mut saved: HashMap<String, String>) -> io::Result<()> {
        for (path, stamp) in std::mem::take(&mut self.unsaved) {
            match saved.remove(&path) {
                Some(version) => drop(self.files.insert(path, Entry { version, stamp })),
                None => self.remove(&path)?,
            }
        }
        Ok(())
    }

    /// Also removes the folders that become empty, as a workspace does.
    fn remove(&mut self, path: &str) -> io::Result<()> {
        self.files.remove(path);
        self.note_change();
        fs::remove_file(self.place(path)?)?;
        for folder in git_folders_beside(path) {
            // It stays if it has files.
            let _ = fs::remove_dir(self.path().join(folder));
        }
        let parents = Path::new(path).ancestors().skip(1);
        for parent in parents.filter(|it| !it.as_os_str().is_empty()) {
            if fs::remove_dir(self.path().join(parent)).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn note_change(&mut self) {
        (self.mark, self.changed_at) = (None, Instant::now());
    }

    fn place(&self, path: &str) -> io::Result<PathBuf> {
        let mut names = Path::new(path).components();
        match !path.is_empty() && names.all(|it| matches!(it, Component::Normal(_))) {
            true => Ok(self.path().join(path)),
            false => Err(ErrorKind::InvalidFilename.into()),
        }
    }
}

fn git_folders_beside(path: &str) -> impl Iterator<Item = PathBuf> {
    let path = Path::new(path);
    let names = path.ends_with(".git/HEAD").then_some(GIT_FOLDERS);
    names
        .into_iter()
        .flatten()
        .map(move |it| path.with_file_name(it))
}
