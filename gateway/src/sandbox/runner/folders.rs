//! The folders of one runner. Everything here blocks, unless it says otherwise.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use uuid::Uuid;

const PREFIX: &str = "claw-commands-";

/// The folder that holds all others. It is locked for as long as its process lives, which also
/// keeps systemd from cleaning it up.
pub struct Root {
    pub path: PathBuf,
    _lock: File,
}

/// It is removed when dropped, in the background.
pub struct Folder(PathBuf);

impl Root {
    /// Also removes those that ended gateways have left.
    pub fn create() -> io::Result<Self> {
        let parent = std::env::temp_dir().canonicalize()?;
        // It gets its name once it is locked, so no other gateway finds it unlocked.
        let (unnamed, path) = (create_in(&parent, ".")?, parent.join(random_name(PREFIX)));
        let lock = File::open(&unnamed)?;
        lock.lock()?;
        fs::rename(unnamed, &path)?;
        let user = lock.metadata()?.uid();
        for entry in parent.read_dir()?.flatten() {
            let is_abandoned = entry.file_name().to_string_lossy().starts_with(PREFIX)
                && entry
                    .metadata()
                    .is_ok_and(|it| it.is_dir() && it.uid() == user)
                && File::open(entry.path()).is_ok_and(|it| it.try_lock().is_ok());
            if is_abandoned {
                drop(Folder(entry.path()));
            }
        }
        Ok(Self { path, _lock: lock })
    }

    pub fn new_folder(&self) -> io::Result<Folder> {
        create_in(&self.path, "").map(Folder)
    }
}

/// A command can ask whether any path exists, so a name must be one that it cannot guess.
fn random_name(prefix: &str) -> String {
    format!("{prefix}{}", Uuid::new_v4().simple())
}

fn create_in(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    let path = parent.join(random_name(prefix));
    DirBuilder::new().mode(0o700).create(&path)?;
    Ok(path)
}

impl Folder {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let path = std::mem::take(&mut self.0);
            runtime.spawn_blocking(move || remove(&path));
        }
    }
}

/// `rm` copes with any depth, where a recursion here could run out of stack.
pub fn remove(folder: &Path) {
    if fs::remove_dir(folder).is_ok() || !folder.exists() {
        return;
    }
    let mut command = Command::new("/bin/sh");
    let script = r#"rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }"#;
    command
        .args(["-c", script])
        .arg(folder)
        .stderr(Stdio::null());
    if !command.status().is_ok_and(|it| it.success()) {
        tracing::warn!("cannot remove {}", folder.display());
    }
}
