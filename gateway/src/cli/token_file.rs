//! The secrets that `serve` generates and keeps in the data directory. Local clients find the token there.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use super::environment::given;
use crate::transcript::decode_file;

pub fn path(directory: &Path) -> PathBuf {
    directory.join("token")
}

pub fn read(directory: &Path) -> anyhow::Result<Option<String>> {
    read_secret(&path(directory))
}

pub fn read_or_generate(directory: &Path) -> anyhow::Result<String> {
    read_or_generate_secret(&path(directory))
}

pub fn read_secret(path: &Path) -> anyhow::Result<Option<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(given(Some(decode_file(&bytes).trim().to_owned()))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).context(format!("cannot read {}", path.display())),
    }
}

pub fn read_or_generate_secret(path: &Path) -> anyhow::Result<String> {
    if let Some(kept) = read_secret(path)? {
        return Ok(kept);
    }
    let mut random = [0; 24];
    aws_lc_rs::rand::fill(&mut random)
        .map_err(|_| anyhow!("the system has no random numbers to give"))?;
    let token = hex::encode(random);
    let mut options = fs::OpenOptions::new();
    options.write(true).create(true).truncate(true);
    let file = options.mode(0o600).open(path);
    file.and_then(|mut file| writeln!(file, "{token}").and_then(|()| file.sync_all()))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(token)
}
