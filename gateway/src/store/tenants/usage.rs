//! The tokens and the money that each tenant has used, by day, user and model.

use std::collections::BTreeMap;

use serde::Serialize;
use sqlx::Row;
use sqlx::any::AnyRow;
use xxhash_rust::xxh3::xxh3_64;

use crate::domain::{DAY_MS, Money, Payer, SessionKey, Spending, Tenant, Used, month_of};
use crate::store::database::{Part, Write};
use crate::store::{Result, Store};

/// With one row for a user, all of their runs would wait for that row's lock.
const USAGE_SHARDS: u64 = 16;
/// Fewer, because each check of a team's budget reads these rows for all of its members.
const MONTH_SHARDS: u64 = 4;
const GATEWAY_SHARDS: u64 = 64;
/// No real call comes near this. It keeps a provider's wrong figure from overflowing a sum.
const MAX_TOKENS_PER_CALL: u64 = 1 << 32;

#[derive(Serialize, Clone, schemars::JsonSchema)]
pub struct DailyUsage {
    /// Days since 1970, in UTC.
    #[serde(skip)]
    pub day: i64,
    pub model: String,
    #[serde(flatten)]
    pub used: Used,
}

/// The columns that [`used_from`] reads.
macro_rules! usage_sums {
    () => {
        "CAST(SUM(calls) AS BIGINT) AS calls, CAST(SUM(priced_calls) AS BIGINT) AS priced_calls,
        CAST(SUM(input) AS BIGINT) AS input, CAST(SUM(output) AS BIGINT) AS output, CAST(SUM(estimated) AS BIGINT) AS estimated,
        CAST(SUM(cache_read) AS BIGINT) AS cache_read, CAST(SUM(cache_write) AS BIGINT) AS cache_write,
        CAST(SUM(input_cost) AS BIGINT) AS input_cost, CAST(SUM(output_cost) AS BIGINT) AS output_cost,
        CAST(SUM(cache_read_cost) AS BIGINT) AS cache_read_cost, CAST(SUM(cache_write_cost) AS BIGINT) AS cache_write_cost"
    };
}
pub(crate) use usage_sums;

fn used_by(call: &Spending) -> Used {
    let bounded = |tokens: u64| tokens.min(MAX_TOKENS_PER_CALL).cast_signed();
    let [input, output, cache_read, cache_write] = call.reported.counts().map(bounded);
    let cost_by_kind = call.cost();
    Used {
        calls: 1,
        input,
        output,
        cache_read,
        cache_write,
        estimated: bounded(call.estimated.total()),
        unpriced_calls: call.price.is_none().into(),
        cost: cost_by_kind.into_iter().sum(),
        cost_by_kind,
    }
}

pub fn used_from(row: &AnyRow) -> Result<Used> {
    let get = |column: &str| row.try_get::<i64, _>(column);
    let costs = [
        get("input_cost")?,
        get("output_cost")?,
        get("cache_read_cost")?,
        get("cache_write_cost")?,
    ];
    Ok(Used {
        calls: get("calls")?,
        input: get("input")?,
        output: get("output")?,
        cache_read: get("cache_read")?,
        cache_write: get("cache_write")?,
        estimated: get("estimated")?,
        unpriced_calls: get("calls")? - get("priced_calls")?,
        cost: costs.into_iter().map(Money).sum(),
        cost_by_kind: costs.map(Money),
    })
}

/// The writes for the calls of one run. Calls are summed, because a statement may change a row only
/// once. All commits lock these rows in the same order, so that they cannot deadlock.
pub fn additions(key: &SessionKey, calls: &[Spending], now: i64) -> impl Iterator<Item = Write> {
    let mut by_model = BTreeMap::<&str, Used>::new();
    for call in calls {
        let sum = by_model.entry(&call.model).or_default();
        *sum = sum.plus(used_by(call));
    }
    let (day, session, mut writes) = (now / DAY_MS, key.stable_hash(), Vec::new());
    if let Some(Spending { payer, .. }) = calls.first() {
        let models = || by_model.iter();
        writes.extend(models().map(|(model, used)| add_for_user(payer, day, model, session, used)));
        let cost: Money = by_model.values().map(|used| used.cost).sum();
        if cost.0 > 0 {
            writes.extend(add_to_month(payer, month_of(day).start, session, cost));
        }
        writes.extend(models().map(|(model, used)| add_for_gateway(day, model, session, used)));
    }
    writes.into_iter().map(Write::ordered)
}

fn add_for_user(payer: &Payer, day: i64, model: &str, session: u64, used: &Used) -> Write {
    let upsert = Write::new(
        "INSERT INTO token_usage AS stored (tenant, user_id, model, day, shard, calls, priced_calls, input, output, cache_read, cache_write,
            estimated, input_cost, output_cost, cache_read_cost, cache_write_cost)
        SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16 WHERE TRUE
        ON CONFLICT (tenant, day, model, shard) DO UPDATE SET
            calls = stored.calls + excluded.calls, priced_calls = stored.priced_calls + excluded.priced_calls,
            input = stored.input + excluded.input, output = stored.output + excluded.output,
            cache_read = stored.cache_read + excluded.cache_read, cache_write = stored.cache_write + excluded.cache_write,
            estimated = stored.estimated + excluded.estimated,
            input_cost = stored.input_cost + excluded.input_cost, output_cost = stored.output_cost + excluded.output_cost,
            cache_read_cost = stored.cache_read_cost + excluded.cache_read_cost,
            cache_write_cost = stored.cache_write_cost + excluded.cache_write_cost",
    );
    // The table's key has no user, so each user has shards of their own.
    let shard = xxh3_64(payer.user_id.as_bytes()) ^ (session % USAGE_SHARDS);
    let counts = [
        used.calls,
        used.calls - used.unpriced_calls,
        used.input,
        used.output,
        used.cache_read,
        used.cache_write,
        used.estimated,
    ];
    let upsert = upsert
        .bind(payer.tenant.as_str())
        .bind(payer.user_id.as_str())
        .bind(model)
        .bind(day)
        .bind_shard(shard);
    let amounts = counts.into_iter().chain(used.cost_by_kind.map(|it| it.0));
    amounts
        .fold(upsert, Write::bind)
        .grouped_as(Part::UserUsage)
}

fn add_to_month(payer: &Payer, month: i64, session: u64, Money(cost): Money) -> [Write; 2] {
    let of_user = Write::new(
        "INSERT INTO monthly_spend (tenant, user_id, month, shard, cost) SELECT $1, $2, $3, $4, $5 WHERE TRUE
        ON CONFLICT (tenant, month, user_id, shard) DO UPDATE SET cost = monthly_spend.cost + excluded.cost",
    );
    let of_user = of_user
        .bind(payer.tenant.as_str())
        .bind(payer.user_id.as_str());
    let of_gateway = Write::new(
        "INSERT INTO gateway_spend (month, shard, cost) SELECT $1, $2, $3 WHERE TRUE
        ON CONFLICT (month, shard) DO UPDATE SET cost = gateway_spend.cost + excluded.cost",
    );
    let bind =
        |write: Write, shards: u64| write.bind(month).bind_shard(session % shards).bind(cost);
    [
        bind(of_user, MONTH_SHARDS).grouped_as(Part::UserSpend),
        bind(of_gateway, GATEWAY_SHARDS).grouped_as(Part::GatewaySpend),
    ]
}

fn add_for_gateway(day: i64, model: &str, session: u64, used: &Used) -> Write {
    let upsert = Write::new(
        "INSERT INTO gateway_usage AS stored (model, day, shard, calls, priced_calls, tokens, cost) SELECT $1, $2, $3, $4, $5, $6, $7 WHERE TRUE
        ON CONFLICT (day, model, shard) DO UPDATE SET calls = stored.calls + excluded.calls,
            priced_calls = stored.priced_calls + excluded.priced_calls, tokens = stored.tokens + excluded.tokens, cost = stored.cost + excluded.cost",
    );
    let upsert = upsert
        .bind(model)
        .bind(day)
        .bind_shard(session % GATEWAY_SHARDS);
    let amounts = [
        used.calls,
        used.calls - used.unpriced_calls,
        used.tokens(),
        used.cost.0,
    ];
    amounts
        .into_iter()
        .fold(upsert, Write::bind)
        .grouped_as(Part::GatewayUsage)
}

impl Store {
    /// For the calls that no commit has carried, such as those of a session that was deleted.
    pub async fn spend(&self, key: &SessionKey, calls: &[Spending], now: i64) -> Result<()> {
        self.for_commit(&key.tenant)
            .write_all(additions(key, calls, now))
            .await
    }

    /// By model, for the newest `days` days with any use before the day `before`. With a `user_id`, only that user's.
    pub async fn usage(
        &self,
        tenant: &Tenant,
        user_id: Option<&str>,
        before: i64,
        days: i64,
    ) -> Result<Vec<DailyUsage>> {
        let select = sqlx::query(concat!(
            "SELECT day, model, ",
            usage_sums!(),
            " FROM token_usage WHERE tenant = $1 AND user_id = COALESCE($4, user_id) AND day IN (
                 SELECT DISTINCT day FROM token_usage WHERE tenant = $1 AND user_id = COALESCE($4, user_id) AND day < $2
                 ORDER BY day DESC LIMIT $3
             ) GROUP BY day, model ORDER BY day DESC, model"
        ));
        let select = select
            .bind(tenant.as_str())
            .bind(before)
            .bind(days)
            .bind(user_id);
        let rows = self.for_reading(tenant).rows(select).await?;
        let usage = rows.iter().map(|row| {
            Ok(DailyUsage {
                day: row.try_get("day")?,
                model: row.try_get("model")?,
                used: used_from(row)?,
            })
        });
        usage.collect()
    }
}
