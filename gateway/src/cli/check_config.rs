//! `check-config`: what `serve` would say about a file, without starting.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Context;

use super::environment::{load_models, variable};
use crate::auth::Credentials;
use crate::model::ModelFlags;

#[derive(clap::Args)]
pub struct Args {
    /// The file to check
    file: Option<PathBuf>,
    /// The file to check, given as for `serve`
    #[arg(long, env = "CLAW_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = args.file.or(args.config);
    let path = path.context("name the file to check, or set CLAW_CONFIG")?;
    let loaded = claw_config::load(&path, &variable)?;
    warn(&loaded.warnings);
    let token = loaded.config.gateway.auth.token.as_ref();
    warn(&Credentials::warnings(&loaded.config, token));
    let flags = ModelFlags {
        url: variable("CLAW_MODEL_URL"),
        model: variable("CLAW_MODEL"),
        ..ModelFlags::default()
    };
    let models = load_models(&loaded.config, Some(&path), flags)?;
    warn(models.warnings());
    println!("{} is valid", path.display());
    for agent in loaded.config.agents() {
        let chain = Vec::from_iter(models.of_agent(&agent.id).iter().map(|it| it.reference()));
        println!("agent {}: {}", agent.id, chain.join(", then "));
    }
    Ok(())
}

fn warn(warnings: &[impl Display]) {
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
}
