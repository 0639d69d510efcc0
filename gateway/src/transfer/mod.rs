//! Export and import: sessions and workspaces to and from files, and in from OpenClaw.

mod export;
mod file_type;
mod format;
mod import;
mod lines;
mod openclaw;
mod own;
mod progress;

use std::path::{Path, PathBuf};

use anyhow::Context;
pub use export::export;
pub use import::{Importer, Tally};
use indicatif::ProgressBar;
use lines::Lines;
use openclaw::Listings;
pub use openclaw::import_running;
use serde_json::Value;

const STDIN: &str = "-";

/// Each is an export, or OpenClaw's folder, `sessions.json` or transcript.
pub async fn import_paths(importer: &mut Importer<'_>, paths: &[PathBuf]) {
    let mut listings = Listings::default();
    for path in paths {
        if let Err(error) = import_path(importer, &mut listings, path).await {
            importer.fail(&error);
        }
    }
}

async fn import_path(
    importer: &mut Importer<'_>,
    listings: &mut Listings,
    path: &Path,
) -> anyhow::Result<()> {
    if path == STDIN {
        let lines = Lines::new("standard input", std::io::stdin(), importer.progress);
        return own::import(importer, lines).await;
    }
    let metadata = path
        .metadata()
        .with_context(|| format!("cannot read {}", path.display()))?;
    // A pipe can be read only once, so it must hold an export. OpenClaw's files are read twice.
    if metadata.is_dir() || openclaw::is_index(path) || (metadata.is_file() && !is_export(path)?) {
        return openclaw::import_files(importer, listings, path).await;
    }
    importer.progress.inc_length(metadata.len());
    own::import(importer, Lines::open(path, importer.progress)?).await
}

fn is_export(path: &Path) -> anyhow::Result<bool> {
    let first = Lines::open(path, &ProgressBar::hidden())?.next::<Value>()?;
    // A file that is not JSON goes to the export reader, which explains what is wrong.
    let Some(Ok(line)) = first else {
        return Ok(true);
    };
    let is_typed = line["type"].is_string() && line["type"] != "export" && line["key"].is_null();
    Ok(!is_typed && !line["message"].is_object())
}
