//! The admin's lists, with many tenants and a month of their spend.

use anyhow::{Result, ensure};
use claw_tests::{items, many_tenants};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{repeat, timed};
use crate::{Bench, connection::call, gateway::Gateway, report::Recorder, servers::Servers};

const TENANTS: usize = 10_000;
const DAYS: usize = 28;
const REPEATS: usize = 30;

pub async fn admin(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let token =
        json!({"name": "ops", "token": "ops", "scopes": ["operator.admin"], "crossTenant": true});
    let config = json!({"gateway": {"auth": {"tokens": [token]}}});
    let servers = Servers::start().await;
    let mut database = PgConnection::connect(&servers.database_url()).await?;
    let gateway = Gateway::start_configured(bench, servers, &config, None).await?;
    let count = bench.count(TENANTS);
    let seed = many_tenants(count, DAYS) + "ANALYZE";
    sqlx::raw_sql(AssertSqlSafe(seed))
        .execute(&mut database)
        .await?;
    out.put("tenants", count as f64, "");

    let client = gateway.with_token("ops").client(0).await?;
    let last = format!("t{}", 100_000 + count);
    for (name, method, params, list) in [
        ("tenant-page", "tenants.list", json!({}), "tenants"),
        (
            "tenant-search",
            "tenants.list",
            json!({"search": last}),
            "tenants",
        ),
        ("user-page", "users.list", json!({}), "users"),
        ("report", "usage.report", json!({}), "tenants"),
        ("export-page", "usage.export", json!({}), "rows"),
        (
            "audit-page",
            "audit.search",
            json!({"action": "reset"}),
            "records",
        ),
    ] {
        let time = bench.seconds(3.0);
        let ask = async |_| {
            let (took, result) = timed(call(&client, method, params.clone())).await?;
            ensure!(!items(&result[list]).is_empty(), "{method} listed nothing");
            Ok(took)
        };
        out.times(name, repeat(REPEATS, time, ask).await?);
    }
    Ok(())
}
