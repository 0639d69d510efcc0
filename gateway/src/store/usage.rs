//! What each tenant uses: tokens by day and model, and turns at this moment.

use serde::Serialize;
use sqlx::Row;

use super::connection::Connection;
use super::write::Write;
use super::{Locked, Result, SessionKey, Store, Tenant};
use crate::transcript::Usage;

pub const DAY_MS: i64 = 24 * 60 * 60 * 1000;
/// A tenant's runs would otherwise queue for one row.
const USAGE_SHARDS: u64 = 16;
/// No call comes near this, and a provider's wild figure must not overflow a sum.
const MAX_TOKENS_PER_CALL: u64 = 1 << 32;

/// What one model call cost.
#[derive(Clone, Debug)]
pub struct Spending {
    pub model: String,
    pub reported: Usage,
    /// Our own guess, where the provider reported nothing.
    pub estimated: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DailyUsage {
    /// Days since 1970, in UTC.
    #[serde(skip)]
    pub day: i64,
    pub model: String,
    pub calls: i64,
    pub input: i64,
    pub output: i64,
    pub cache_read: i64,
    pub cache_write: i64,
    pub estimated: i64,
}

fn addition(key: &SessionKey, now: i64, spending: &Spending) -> Write {
    let upsert = Write::new(
        "INSERT INTO token_usage (tenant, day, model, shard, calls, input, output, cache_read, cache_write, estimated)
         SELECT $1, $2, $3, $4, 1, $5, $6, $7, $8, $9 WHERE TRUE ON CONFLICT (tenant, day, model, shard) DO UPDATE SET
             calls = token_usage.calls + 1, input = token_usage.input + $5, output = token_usage.output + $6,
             cache_read = token_usage.cache_read + $7, cache_write = token_usage.cache_write + $8,
             estimated = token_usage.estimated + $9",
    )
    .bind(key.tenant.as_str())
    .bind(now / DAY_MS)
    .bind(spending.model.as_str())
    .bind((key.stable_hash() % USAGE_SHARDS).cast_signed());
    let Usage {
        input,
        output,
        cache_read,
        cache_write,
    } = spending.reported;
    let counts = [input, output, cache_read, cache_write, spending.estimated];
    counts.into_iter().fold(upsert, |upsert, count| {
        upsert.bind(count.min(MAX_TOKENS_PER_CALL).cast_signed())
    })
}

impl Locked {
    pub async fn spend(&mut self, spending: &Spending) -> Result<()> {
        let upsert = addition(&self.session.key, self.now, spending);
        self.db.defer(upsert).await
    }

    pub async fn tokens_today(&mut self) -> Result<u64> {
        tokens_today(&mut self.db, &self.session.key.tenant).await
    }

    /// How many of the tenant's sessions are taking a turn. The tenant stays locked until this
    /// transaction ends, so that two pods cannot both take its last free place.
    pub async fn lock_and_count_tenant_turns(&mut self) -> Result<u64> {
        let tenant = self.session.key.tenant.as_str();
        let lock = sqlx::query(
            "INSERT INTO tenant_locks (tenant, rev) VALUES ($1, 0) ON CONFLICT (tenant) DO UPDATE SET rev = tenant_locks.rev + 1",
        );
        self.db.execute(lock.bind(tenant)).await?;
        let count = sqlx::query(
            "SELECT COUNT(*) FROM runs WHERE tenant = $1 AND state <> 'ended' AND state = 'running' AND kind <> 'background'",
        );
        Ok(self
            .db
            .only_row(count.bind(tenant))
            .await?
            .try_get::<i64, _>(0)?
            .cast_unsigned())
    }
}

impl Store {
    /// Needs no lock, so it also counts the calls of a session that is gone.
    pub async fn spend(&self, key: &SessionKey, calls: &[Spending]) -> Result<()> {
        let mut db = self.write().await?;
        let clock = db.only_row(sqlx::query("SELECT now_ms FROM clock")).await?;
        for call in calls {
            db.defer(addition(key, clock.try_get(0)?, call)).await?;
        }
        db.commit().await
    }

    pub async fn tokens_today(&self, tenant: &Tenant) -> Result<u64> {
        tokens_today(&mut self.read().await?, tenant).await
    }

    /// By model, for the newest `days` days with any use before the day `before`.
    pub async fn usage(&self, tenant: &Tenant, before: i64, days: i64) -> Result<Vec<DailyUsage>> {
        let select = sqlx::query(
            "SELECT day, model, CAST(SUM(calls) AS BIGINT), CAST(SUM(input) AS BIGINT), CAST(SUM(output) AS BIGINT),
                 CAST(SUM(cache_read) AS BIGINT), CAST(SUM(cache_write) AS BIGINT), CAST(SUM(estimated) AS BIGINT)
             FROM token_usage WHERE tenant = $1 AND day IN (
                 SELECT DISTINCT day FROM token_usage WHERE tenant = $1 AND day < $2 ORDER BY day DESC LIMIT $3
             ) GROUP BY day, model ORDER BY day DESC, model",
        );
        let rows = self
            .read()
            .await?
            .rows(select.bind(tenant.as_str()).bind(before).bind(days))
            .await?;
        let usage = rows.iter().map(|row| {
            Ok(DailyUsage {
                day: row.try_get(0)?,
                model: row.try_get(1)?,
                calls: row.try_get(2)?,
                input: row.try_get(3)?,
                output: row.try_get(4)?,
                cache_read: row.try_get(5)?,
                cache_write: row.try_get(6)?,
                estimated: row.try_get(7)?,
            })
        });
        usage.collect()
    }
}

async fn tokens_today(db: &mut Connection, tenant: &Tenant) -> Result<u64> {
    let sum = sqlx::query(
        "SELECT CAST(COALESCE(SUM(input + output + cache_read + cache_write + estimated), 0) AS BIGINT)
         FROM token_usage WHERE tenant = $1 AND day = (SELECT now_ms FROM clock) / $2",
    );
    Ok(db
        .only_row(sum.bind(tenant.as_str()).bind(DAY_MS))
        .await?
        .try_get::<i64, _>(0)?
        .cast_unsigned())
}
