use std::{
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Child,
    sync::LazyLock,
};

use tempfile::TempDir;

use crate::process::after_exit;

static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = TempDir::with_prefix("claw-tests-").unwrap().keep();
    // Postgres may run as another user, who must get through to its own folder.
    std::fs::set_permissions(&root, Permissions::from_mode(0o711)).unwrap();
    // The pause lets the servers, which are stopped at the same moment, finish writing.
    let janitor = after_exit(r#"sleep 2; rm -rf "$1""#, &root);
    (root, janitor)
});

/// A new folder. It is removed when dropped or, failing that, when the test process ends.
pub fn scratch_dir() -> TempDir {
    TempDir::new_in(&ROOT.0).unwrap()
}

/// The folder that tests give confined commands in `sandbox.writePaths`, to watch them as they run.
pub fn open_root() -> &'static Path {
    static OPEN: LazyLock<PathBuf> = LazyLock::new(|| scratch_dir().keep());
    &OPEN
}

/// A new folder in [`open_root`].
pub fn open_dir() -> TempDir {
    TempDir::new_in(open_root()).unwrap()
}
