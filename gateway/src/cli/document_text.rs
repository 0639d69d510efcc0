//! `document-text`: shows a developer what the gateway reads from a document.

use std::path::PathBuf;

use anyhow::{Context, anyhow};

use super::output;
use crate::documents;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let content = tokio::fs::read(&args.file).await;
    let content = content.with_context(|| format!("cannot read {}", args.file.display()))?;
    let document = match documents::may_be_document(&content) {
        true => documents::read(content).await?,
        false => None,
    };
    let document = document.context("the file is not a document")?;
    output::print(&document.text.map_err(|problem| anyhow!(problem))?)
}
