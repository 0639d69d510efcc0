//! `claw-gateway import`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use claw_config::LimitsConfig;
use claw_protocol::client::Credential;

use super::environment::{given, variable};
use super::remote::{Remote, parse_url};
use super::{database, output};
use crate::blobs::Blobs;
use crate::domain::Tenant;
use crate::shares::Memory;
use crate::transfer::{Importer, Tally, import_paths, import_running};

#[derive(clap::Args)]
pub struct Args {
    /// An export, or - for one on standard input; or OpenClaw's folder, sessions.json or .jsonl transcript
    #[arg(
        value_name = "PATH",
        required_unless_present = "from",
        conflicts_with = "from"
    )]
    paths: Vec<PathBuf>,
    /// A running OpenClaw's ws:// or wss:// URL
    #[arg(long, value_name = "URL")]
    from: Option<String>,
    /// That OpenClaw's token [env: OPENCLAW_GATEWAY_TOKEN]
    #[arg(long)]
    token: Option<String>,
    /// That OpenClaw's password [env: OPENCLAW_GATEWAY_PASSWORD]
    #[arg(long, conflicts_with = "token")]
    password: Option<String>,
    /// Whose sessions and files they become
    #[arg(long, default_value = "default", value_parser = database::parse_tenant)]
    tenant: Tenant,
    /// Put this before each session's name and label, so that main can come in as old-main, and before the name of a file whose path is taken
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    prefix: String,
    #[command(flatten)]
    database: database::Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let source = match &args.from {
        Some(url) => {
            let either = |password, token| {
                (given(password).map(Credential::Password)).or(given(token).map(Credential::Token))
            };
            let password = variable("OPENCLAW_GATEWAY_PASSWORD");
            let from_environment = either(password, variable("OPENCLAW_GATEWAY_TOKEN"));
            let credential = either(args.password, args.token).or(from_environment);
            let remote = Remote::new(&parse_url(url)?, credential);
            Some(remote.connect_or_explain().await?.0)
        }
        None => None,
    };
    let store = Arc::new(args.database.open_to_write().await?);
    let blobs = Blobs::new(store.clone(), Memory::of_pod(&LimitsConfig::default()));
    let progress = output::progress_bar(match source {
        Some(_) => "{pos}/{len} sessions",
        None => "{bytes}/{total_bytes}",
    });
    let mut importer = Importer {
        store: &store,
        blobs: &blobs,
        tenant: args.tenant,
        prefix: args.prefix,
        progress: &progress,
        tally: Tally::default(),
    };
    if let Some(client) = &source {
        let call = async |method: &str, params| Ok(client.call(method, params).await?);
        if let Err(error) = import_running(&mut importer, &call).await {
            importer.fail(&error);
        }
    }
    import_paths(&mut importer, &args.paths).await;
    progress.finish_and_clear();
    store.close().await;

    let tally = importer.tally;
    output::print(&format!(
        "Sessions imported: {} ({} entries). Already there: {}.\n",
        tally.imported, tally.entries, tally.already_there
    ))?;
    output::print(&format!(
        "Workspace files imported: {}. Already there: {}.\n",
        tally.files, tally.files_already_there
    ))?;
    if source.is_some() {
        eprintln!(
            "A running gateway shows only what its clients see: no other branches, nothing from before a reset, no attachments, and no summaries of compactions. To bring its workspaces, import its state folder too."
        );
    }
    ensure!(
        tally.failures == 0,
        "not everything was imported. Mend what is named above and import again, which adds nothing twice"
    );
    Ok(())
}
