//! Which files of a workspace every tenant may read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet};

pub(crate) const DEFAULT_PATTERNS: [&str; 5] = [
    "AGENTS.md",
    "SOUL.md",
    "IDENTITY.md",
    "TOOLS.md",
    "skills/**",
];

/// An agent's `sharedFiles`. Paths are relative to the workspace, and match in any letter case.
#[derive(Clone, Debug, Default)]
pub struct SharedFiles(Arc<Globs>);

#[derive(Debug, Default)]
struct Globs {
    files: GlobSet,
    /// The folders on the way to those files.
    folders: GlobSet,
}

impl SharedFiles {
    /// A pattern that names a folder shares all that is in it.
    pub(crate) fn new(patterns: &[impl AsRef<str>]) -> Result<Self, String> {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for pattern in patterns {
            let pattern = pattern.as_ref().trim().replace('\\', "/");
            let parts = pattern.split('/').filter(|part| !matches!(*part, "" | "."));
            let parts: Vec<_> = parts.collect();
            if parts.is_empty() || parts.contains(&"..") || pattern.starts_with(['/', '~']) {
                return Err(format!(
                    "{pattern:?} must be a path inside the workspace, such as docs/**"
                ));
            }
            folders.extend((1..parts.len()).map(|end| parts[..end].join("/")));
            files.extend([parts.join("/"), parts.join("/") + "/**"]);
        }
        Ok(Self(Arc::new(Globs {
            files: compile(&files)?,
            folders: compile(&folders)?,
        })))
    }

    pub fn may_read(&self, file: &Path) -> bool {
        self.0
            .files
            .is_match(file.components().collect::<PathBuf>())
    }

    pub fn may_list(&self, folder: &Path) -> bool {
        let folder: PathBuf = folder.components().collect();
        folder.as_os_str().is_empty() || self.0.folders.is_match(&folder) || self.may_read(&folder)
    }
}

fn compile(patterns: &[String]) -> Result<GlobSet, String> {
    let globs = patterns.iter().map(|pattern| {
        let mut glob = GlobBuilder::new(pattern);
        glob.literal_separator(true).case_insensitive(true).build()
    });
    let globs = globs.collect::<Result<Vec<_>, _>>();
    globs
        .and_then(GlobSet::new)
        .map_err(|error| error.to_string())
}
