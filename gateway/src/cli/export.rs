//! `claw-gateway export`.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::Context;
use claw_config::MAIN_AGENT;
use tempfile::NamedTempFile;

use super::{database, output};
use crate::domain::{SessionKey, Tenant};
use crate::transfer::export;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, which appears once it is whole [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Whose sessions and workspaces
    #[arg(long, default_value = "default", value_parser = database::parse_tenant)]
    tenant: Tenant,
    /// Only this session and its attached files, such as agent:ops:work; a bare NAME is agent:main:NAME
    #[arg(long, value_name = "KEY")]
    session: Option<String>,
    #[command(flatten)]
    database: database::Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let store = args.database.open_to_read().await?;
    let tenant = &args.tenant;
    let only = args
        .session
        .map(|key| SessionKey::spelled(tenant.clone(), &key, MAIN_AGENT));
    let progress = output::progress_bar("{pos}/{len} sessions");
    let write_to = async |output: &mut dyn std::io::Write| {
        let output = BufWriter::new(output);
        export(&store, tenant, only.as_ref(), output, &progress).await
    };
    let exported = match args.output.filter(|path| path != "-") {
        None => write_to(&mut std::io::stdout()).await?,
        // A pipe or a device cannot be replaced.
        Some(path) if path.exists() && !path.is_file() => {
            write_to(&mut std::fs::File::create(&path).with_context(|| cannot_write(&path))?)
                .await?
        }
        Some(path) => {
            // If the path is a symbolic link, its target is replaced and the link stays.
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
    let (tenant, sessions, damaged) = (tenant.as_str(), exported.sessions, exported.damaged);
    eprintln!("Sessions exported from the tenant {tenant}: {sessions}");
    eprintln!("Workspace files exported: {}", exported.files);
    anyhow::ensure!(
        damaged == 0,
        "sessions that are damaged and left out: {damaged}"
    );
    Ok(())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
