//! A tenant's audit records and token usage.

use super::declaration::{Call, Int, Payload, Text};
use crate::domain::Result;

const DEFAULT_RECORDS: usize = 100;
const DEFAULT_DAYS: usize = 31;

params! {
    struct AuditParams {
        limit: Option<Int<1, 1000>>,
        before: Option<Int<1>>,
    }

    struct UsageParams {
        limit: Option<Int<1, 366>>,
        before: Option<Text<1, 10>>,
    }
}

pub async fn audit(call: Call<'_>, params: AuditParams) -> Result<impl Payload> {
    let limit = params.limit.map_or(DEFAULT_RECORDS, Int::size);
    let before = params.before.map(|Int(id)| id);
    let (records, has_more) = call.service.audit(call.caller, before, limit).await?;
    let next_before = records.last().filter(|_| has_more).map(|record| record.id);
    Ok(object! { records, has_more, next_before })
}

pub async fn usage(call: Call<'_>, params: UsageParams) -> Result<impl Payload> {
    let limit = params.limit.map_or(DEFAULT_DAYS, Int::size);
    let before = params.before.map(|text| text.parse()).transpose();
    let before = before.map_err(|_| call.invalid("before: must be a date, as 2030-12-31"))?;
    let (days, has_more) = call.service.usage(call.caller, before, limit).await?;
    Ok(object! {
        has_more,
        next_before: days.last().filter(|_| has_more).map(|day| day.date.to_string()),
        days: Vec::from_iter(days.into_iter().map(|day| {
            object! { date: day.date.to_string(), total_tokens: day.tokens, models: day.models }
        })),
        daily_token_budget: call.settings.limits_of(&call.caller.tenant).daily_token_budget,
    })
}
