//! The tokens that each tenant has used, by day and model.

use std::collections::BTreeMap;

use serde::Serialize;
use sqlx::Row;

use crate::domain::{SessionKey, Spending, Tenant};
use crate::store::database::Write;
use crate::store::{Result, Store};

/// With one row for a tenant, all of its runs would wait for that row's lock.
const USAGE_SHARDS: u64 = 16;
/// No real call comes near this. It keeps a provider's wrong figure from overflowing a sum.
const MAX_TOKENS_PER_CALL: u64 = 1 << 32;

#[derive(Serialize, Clone, schemars::JsonSchema)]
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

/// One write for each model, because a statement may change a row only once.
pub fn additions(key: &SessionKey, calls: &[Spending]) -> impl Iterator<Item = Write> {
    let mut sums = BTreeMap::<&str, [u64; 6]>::new();
    for call in calls {
        let used = call.reported;
        let counts = [
            1,
            used.input,
            used.output,
            used.cache_read,
            used.cache_write,
            call.estimated,
        ];
        for (sum, count) in sums.entry(&call.model).or_default().iter_mut().zip(counts) {
            *sum += count.min(MAX_TOKENS_PER_CALL);
        }
    }
    sums.into_iter().map(|(model, sums)| {
        let upsert = Write::new(
            "INSERT INTO token_usage (tenant, day, model, shard, calls, input, output, cache_read, cache_write, estimated)
            SELECT $1, now_ms / 86400000, $2, $3, $4, $5, $6, $7, $8, $9 FROM clock WHERE TRUE
            ON CONFLICT (tenant, day, model, shard) DO UPDATE SET
                calls = token_usage.calls + $4, input = token_usage.input + $5, output = token_usage.output + $6,
                cache_read = token_usage.cache_read + $7, cache_write = token_usage.cache_write + $8,
                estimated = token_usage.estimated + $9",
        );
        let shard = (key.stable_hash() % USAGE_SHARDS).cast_signed();
        let upsert = upsert.bind(key.tenant.as_str()).bind(model).bind(shard);
        sums.map(u64::cast_signed).into_iter().fold(upsert, Write::bind)
    })
}

impl Store {
    /// For the calls that no commit has carried, such as those of a session that was deleted.
    pub async fn spend(&self, key: &SessionKey, calls: &[Spending]) -> Result<()> {
        self.for_commit(&key.tenant)
            .write_all(additions(key, calls))
            .await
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
        let select = select.bind(tenant.as_str()).bind(before).bind(days);
        let rows = self.for_reading(tenant).rows(select).await?;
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
