//! The tools that MCP servers last listed, so that every pod can tell them without connecting.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::Row;

use crate::domain::Tenant;
use crate::store::database::{JsonColumns, to_json};
use crate::store::{Result, Store};

impl Store {
    /// The fingerprint of the server's settings at the time, and its tools.
    pub async fn mcp_listing<T: DeserializeOwned>(
        &self,
        tenant: &Tenant,
        server: &str,
    ) -> Result<Option<(String, T)>> {
        let select = sqlx::query(
            "SELECT fingerprint, tools FROM mcp_listings WHERE tenant = $1 AND server = $2",
        );
        let select = select.bind(tenant.as_str()).bind(server);
        let row = self.for_reading(tenant).row(select).await?;
        // The next run replaces a listing that cannot be read.
        Ok(row.and_then(|row| Some((row.try_get("fingerprint").ok()?, row.json("tools").ok()?))))
    }

    pub async fn put_mcp_listing(
        &self,
        tenant: &Tenant,
        server: &str,
        fingerprint: &str,
        tools: &impl Serialize,
    ) -> Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO mcp_listings (tenant, server, fingerprint, tools) VALUES ($1, $2, $3, $4)
             ON CONFLICT (tenant, server) DO UPDATE SET fingerprint = excluded.fingerprint, tools = excluded.tools",
        )
        .bind(tenant.as_str())
        .bind(server)
        .bind(fingerprint)
        .bind(to_json(tools));
        self.for_commit(tenant).execute(upsert).await
    }
}
