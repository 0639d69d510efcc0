//! A tenant's audit records and token usage.

use jiff::SignedDuration;
use jiff::civil::{Date, date};
use serde::Deserialize;
use serde_json::{Value, json};

use super::params::{Int, Text};
use super::{Answer, Call, ok};

const DEFAULT_RECORDS: i64 = 100;
const DEFAULT_DAYS: i64 = 31;
const EPOCH: Date = date(1970, 1, 1);

pub async fn audit(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    struct Params {
        limit: Option<Int<1, 1000>>,
        before: Option<Int<1>>,
    }
    let params: Params = call.params("")?;
    let limit = params.limit.map_or(DEFAULT_RECORDS, |Int(limit)| limit);
    let before = params.before.map_or(i64::MAX, |Int(id)| id);
    let mut records = call
        .runner
        .store
        .audit_records(&call.caller.tenant, before, limit + 1)
        .await?;
    let has_more = records.len() as i64 > limit;
    records.truncate(limit as usize);
    let next_before = records.last().filter(|_| has_more).map(|record| record.id);
    ok(json!({"records": records, "hasMore": has_more, "nextBefore": next_before}))
}

pub async fn usage(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    struct Params {
        limit: Option<Int<1, 366>>,
        before: Option<Text<1, 10>>,
    }
    let params: Params = call.params("")?;
    let limit = params.limit.map_or(DEFAULT_DAYS, |Int(limit)| limit);
    let before = params
        .before
        .map_or(Ok(Date::MAX), |text| text.parse())
        .map_err(|_| call.invalid("before: must be a date, as 2030-12-31"))?;
    let (store, tenant) = (&call.runner.store, &call.caller.tenant);
    let usage = store
        .usage(
            tenant,
            before.duration_since(EPOCH).as_hours() / 24,
            limit + 1,
        )
        .await?;

    let mut days = usage
        .chunk_by(|one, next| one.day == next.day)
        .map(|models| {
            let tokens: i64 = models
                .iter()
                .map(|used| {
                    used.input + used.output + used.cache_read + used.cache_write + used.estimated
                })
                .sum();
            let date = EPOCH.saturating_add(SignedDuration::from_hours(models[0].day * 24));
            json!({"date": date.to_string(), "totalTokens": tokens, "models": models})
        });
    let page: Vec<Value> = days.by_ref().take(limit as usize).collect();
    let next_before = days.next().and(page.last()).map(|day| &day["date"]);
    ok(json!({
        "days": page,
        "hasMore": next_before.is_some(),
        "nextBefore": next_before,
        "dailyTokenBudget": call.runner.limits_of(tenant).daily_token_budget,
    }))
}
