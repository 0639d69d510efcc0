//! The file in which the terminal clients keep their sign-in at one gateway.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::NamedTempFile;
use url::Url;

use super::token_file;

pub struct SignInFile {
    folder: PathBuf,
    /// It stands for the gateway's scheme, host and port, so that no other is sent the secret.
    name: String,
}

impl SignInFile {
    pub fn of(data_dir: &Path, gateway: &Url) -> Self {
        Self {
            folder: data_dir.join("sign-ins"),
            name: gateway.origin().ascii_serialization().replace("://", "-"),
        }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }

    pub fn read(&self) -> anyhow::Result<Option<String>> {
        token_file::read_secret(&self.path())
    }

    pub fn write(&self, secret: &str) -> anyhow::Result<()> {
        let write = || -> std::io::Result<()> {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.folder)?;
            // Only its owner can read a temporary file.
            let mut file = NamedTempFile::new_in(&self.folder)?;
            writeln!(file, "{secret}")?;
            file.persist(self.path())?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", self.path().display()))
    }

    pub fn remove(&self) -> anyhow::Result<()> {
        match fs::remove_file(self.path()) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).context(format!("cannot remove {}", self.path().display()))
            }
            _ => Ok(()),
        }
    }
}
