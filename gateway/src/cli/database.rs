//! The flags that name a gateway's database.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, anyhow};

use super::environment::{data_dir, given};
use crate::domain::Tenant;
use crate::store::{OpenError, Store};

#[derive(clap::Args)]
#[group(id = "database")]
pub struct Args {
    /// A postgres:// URL, which the pods of one gateway share [default: SQLite in the data directory]
    #[arg(
        long,
        env = "CLAW_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    database_url: Option<String>,
    /// Where SQLite and a generated token are kept [default: claw-gateway in your data directory]
    #[arg(long, env = "CLAW_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl Args {
    pub fn url(&self) -> Option<String> {
        given(self.database_url.clone())
    }

    pub fn made_directory(&self) -> anyhow::Result<PathBuf> {
        let directory = data_dir(self.data_dir.clone())?;
        let mut builder = DirBuilder::new();
        let creating = builder.recursive(true).mode(0o700).create(&directory);
        creating.with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(directory)
    }

    pub async fn open_to_write(&self) -> anyhow::Result<Store> {
        match self.url() {
            Some(url) => open_postgres(&url).await,
            None => Store::open_sqlite(&self.made_directory()?).await,
        }
    }

    pub async fn open_to_read(&self) -> anyhow::Result<Store> {
        match self.url() {
            Some(url) => open_postgres(&url).await,
            None => Store::read_sqlite(&data_dir(self.data_dir.clone())?).await,
        }
    }
}

async fn open_postgres(url: &str) -> anyhow::Result<Store> {
    let opened = Store::open_postgres(url).await;
    opened.map_err(|error| match error {
        OpenError::NotYet(cause) => anyhow!("cannot reach the database: {cause}"),
        OpenError::Fatal(error) => error,
    })
}

pub fn parse_tenant(name: &str) -> Result<Tenant, &'static str> {
    let is_name = !name.is_empty() && name.trim() == name && !name.contains(char::is_control);
    is_name
        .then(|| Tenant::new(name))
        .ok_or("a tenant's name is printable text, with no space around it")
}
