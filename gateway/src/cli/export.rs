//! `claw-gateway export`.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::Context;
use claw_config::MAIN_AGENT;
use tempfile::NamedTempFile;

use super::database;
use crate::store::{SessionKey, Tenant};
use crate::transfer::export;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, which appears once it is whole [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Whose sessions
    #[arg(long, default_value = "default", value_parser = database::parse_tenant)]
    tenant: Tenant,
    /// Only this session, such as agent:ops:work; a bare NAME is agent:main:NAME
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    #[command(flatten)]
    database: database::Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let store = args.database.open_to_read().await?;
    let only = args
        .session
        .map(|key| SessionKey::spelled(args.tenant.clone(), &key, MAIN_AGENT));
    let progress = super::progress_bar("{pos}/{len} sessions");
    let write_to = async |output: &mut dyn std::io::Write| {
        export(
            &store,
            &args.tenant,
            only.as_ref(),
            BufWriter::new(output),
            &progress,
        )
        .await
    };
    let exported = match args.output.filter(|path| path != "-") {
        None => write_to(&mut std::io::stdout()).await?,
        // A pipe or a device cannot be replaced.
        Some(path) if path.exists() && !path.is_file() => {
            write_to(&mut std::fs::File::create(&path).with_context(|| cannot_write(&path))?)
                .await?
        }
        Some(path) => {
            // Through a link, and not over it.
            let path = path.canonicalize().unwrap_or(path);
            let mut file = NamedTempFile::new_in(path.with_file_name("."))
                .with_context(|| cannot_write(&path))?;
            let exported = write_to(file.as_file_mut()).await?;
            file.as_file()
                .sync_all()
                .and_then(|()| Ok(file.persist(&path)?))
                .with_context(|| cannot_write(&path))?;
            exported
        }
    };
    progress.finish_and_clear();
    store.close().await;
    eprintln!(
        "Sessions exported from the tenant {}: {}",
        args.tenant.as_str(),
        exported.sessions
    );
    let damaged = exported.damaged;
    anyhow::ensure!(
        damaged == 0,
        "sessions that are damaged and left out: {damaged}"
    );
    Ok(())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
