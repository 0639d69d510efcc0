//! Settings that several commands take from flags and environment variables.

use std::path::{Path, PathBuf};

use anyhow::Context;
use claw_config::{Config, ConfigError, Secret};

use crate::model::{ModelFlags, Models};
use crate::sandbox::Token;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// A blank flag or variable counts as unset.
pub fn given(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.trim().is_empty())
}

/// It has no flag, because any user of the machine can read a process's arguments.
pub fn sandbox_token() -> anyhow::Result<Token> {
    Token::new(&variable("CLAW_SANDBOX_TOKEN").unwrap_or_default())
}

/// `file` is where `config` came from.
pub fn load_models(
    config: &Config,
    file: Option<&Path>,
    mut flags: ModelFlags,
) -> anyhow::Result<Models> {
    flags.api_key = config
        .env
        .get("CLAW_MODEL_API_KEY", &variable)
        .map(Secret::from);
    Models::new(config, &flags, &variable).map_err(|error| {
        match (error.downcast::<ConfigError>(), file) {
            (Ok(error), Some(file)) => error.in_file(file).into(),
            (Ok(error), None) => error.into(),
            (Err(error), _) => error,
        }
    })
}

pub fn data_dir(flag: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    flag.or_else(|| Some(dirs::data_dir()?.join("claw-gateway")))
        .context("there is no home directory: set --data-dir")
}
