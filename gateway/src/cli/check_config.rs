//! `check-config`: what `serve` would say about a file, without starting.

use std::path::PathBuf;

use anyhow::Context;
use claw_config::{ConfigError, Secret};

use crate::model::{ModelFlags, Models};

#[derive(clap::Args)]
pub struct Args {
    /// The file to check
    file: Option<PathBuf>,
    /// The file to check, given as for `serve`
    #[arg(long, env = "CLAW_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = args
        .file
        .or(args.config)
        .context("name the file to check, or set CLAW_CONFIG")?;
    let env = |name: &str| std::env::var(name).ok();
    let loaded = claw_config::load(&path, &env)?;
    warn(&loaded.warnings);
    let flags = ModelFlags {
        url: env("CLAW_MODEL_URL"),
        model: env("CLAW_MODEL"),
        api_key: env("CLAW_MODEL_API_KEY").map(Secret::from),
    };
    let models = Models::new(&loaded.config, &flags, &env).map_err(|error| {
        match error.downcast::<ConfigError>() {
            Ok(error) => error.in_file(&path).into(),
            Err(error) => error,
        }
    })?;
    warn(models.warnings());
    println!("{} is valid", path.display());
    for agent in loaded.config.agents() {
        let chain: Vec<String> = models
            .of_agent(&agent.id)
            .iter()
            .map(|model| model.reference())
            .collect();
        println!("agent {}: {}", agent.id, chain.join(", then "));
    }
    Ok(())
}

fn warn(warnings: &[String]) {
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
}
