//! The agents' folder as one file. A pod's volume can get new paths only by replacing the pod, so the operator sends an archive.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use walkdir::WalkDir;
use zip::ZipArchive;

#[derive(clap::Args)]
pub struct Archive {
    /// A ZIP file, which is unpacked at the start and whenever it changes
    #[arg(long = "unpack", hide = true, requires = "folder")]
    pub file: Option<PathBuf>,
    /// The folder that is made to hold the archive's files, and no others
    #[arg(long = "unpack-to", hide = true, requires = "file")]
    pub folder: Option<PathBuf>,
}

impl Archive {
    pub fn unpack(&self) -> anyhow::Result<()> {
        let (Some(file), Some(folder)) = (&self.file, &self.folder) else {
            return Ok(());
        };
        unpack(file, folder).with_context(|| format!("cannot unpack {}", file.display()))
    }
}

/// Turns may be reading the folder, so each file is replaced in one step, and only if it differs.
fn unpack(file: &Path, folder: &Path) -> anyhow::Result<()> {
    let (mut archive, mut files) = (ZipArchive::new(File::open(file)?)?, Vec::new());
    for index in 0..archive.len() {
        let (mut entry, mut bytes) = (archive.by_index(index)?, Vec::new());
        entry.read_to_end(&mut bytes)?;
        files.push((
            folder.join(entry.enclosed_name().context("a path leaves the folder")?),
            bytes,
        ));
    }
    let wanted: HashSet<_> = files.iter().map(|(path, _)| path.as_path()).collect();
    for found in WalkDir::new(folder).min_depth(1).contents_first(true) {
        let found = found?;
        if found.file_type().is_dir() {
            // This fails unless the folder has become empty.
            let _ = fs::remove_dir(found.path());
        } else if !wanted.contains(found.path()) {
            fs::remove_file(found.path())?;
        }
    }
    for (path, bytes) in files
        .iter()
        .filter(|(path, bytes)| fs::read(path).ok().as_ref() != Some(bytes))
    {
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let written = tempfile::NamedTempFile::new_in(folder)?;
        fs::write(&written, bytes)?;
        written.persist(path)?;
    }
    Ok(())
}
