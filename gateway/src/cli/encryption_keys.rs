//! Where `serve` gets the keys that encrypt users' tokens.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use claw_config::Config;

use super::environment::{given, variable};
use super::token_file;
use crate::tools::accounts::EncryptionKeys;

const VARIABLE: &str = "CLAW_ENCRYPTION_KEY";
const FILE: &str = "encryption-key";

/// `None` if nothing needs a key. Only a pod on SQLite has a `data_directory`.
pub fn load(
    config: &Config,
    data_directory: Option<&Path>,
) -> anyhow::Result<Option<Arc<EncryptionKeys>>> {
    let Some(server) = config.mcp.server_with_accounts() else {
        return Ok(None);
    };
    let keys = match (
        given(variable(VARIABLE)),
        data_directory.map(|it| it.join(FILE)),
    ) {
        (Some(list), _) => EncryptionKeys::parse(&list).context(VARIABLE)?,
        (None, Some(file)) => {
            let list = token_file::read_or_generate_secret(&file)?;
            EncryptionKeys::parse(&list).with_context(|| file.display().to_string())?
        }
        (None, None) => bail!(
            "the MCP server {server:?} has auth: oauth, so users' tokens need a key: give every pod the same {VARIABLE}, made with `openssl rand -hex 32`"
        ),
    };
    Ok(Some(Arc::new(keys)))
}
