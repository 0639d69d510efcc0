//! What a tenant or a user has used.

use super::declaration::{Call, Int, Payload, Text};
use crate::domain::{Permission, Result};
use crate::service::Used;

const DEFAULT_DAYS: usize = 31;
const DEFAULT_COST_DAYS: usize = 30;

params! {
    struct ListParams {
        limit: Option<Int<1, 366>>,
        before: Option<Text<1, 10>>,
        own: Option<bool>,
    }
    needs permission_to_list;

    struct CostParams {
        days: Option<Int<1, 366>>,
    }
}

fn permission_to_list(params: &ListParams) -> Permission {
    match params.own {
        Some(true) => Permission::Read,
        _ => Permission::Usage,
    }
}

pub async fn list(call: Call<'_>, params: ListParams) -> Result<impl Payload> {
    let limit = params.limit.map_or(DEFAULT_DAYS, Int::size);
    let before = params.before.map(|text| text.parse()).transpose();
    let before = before.map_err(|_| call.invalid("before: must be a date, as 2030-12-31"))?;
    let is_own = params.own == Some(true);
    let (days, has_more) = call
        .service
        .usage(call.caller, is_own, before, limit)
        .await?;
    let (budgets, renews_at) = call.service.budget_use(call.caller).await?;
    Ok(object! {
        has_more,
        next_before: days.last().filter(|_| has_more).map(|day| day.date.to_string()),
        days: Vec::from_iter(days.into_iter().map(|day| {
            object! { date: day.date.to_string(), total_tokens: day.used.tokens(), cost: day.used.cost, models: day.models }
        })),
        daily_token_budget: call.settings.limits_of(&call.caller.tenant).daily_token_budget,
        monthly_budgets: Vec::from_iter(budgets.into_iter().map(|budget| {
            object! {
                holder: budget.holder,
                used_percent: (budget.part * 100.0).floor() as i64,
                renews_at,
                ?spent: budget.amounts.map(|(spent, _)| spent),
                ?limit: budget.amounts.map(|(_, limit)| limit),
            }
        })),
    })
}

/// OpenClaw's shape. Its totals come from a cache, and these are always fresh.
pub async fn cost(call: Call<'_>, params: CostParams) -> Result<impl Payload> {
    let count = params.days.map_or(DEFAULT_COST_DAYS, Int::size);
    let days = call.service.recent_usage(call.caller, count).await?;
    Ok(object! {
        updated_at: call.service.membership.now_ms(),
        days: count,
        totals: totals(days.iter().map(|(_, used)| *used).fold(Used::default(), Used::plus)),
        daily: Vec::from_iter(days.into_iter().map(|(date, used)| object! { date: date.to_string(), ..totals(used) })),
        cache_status: object! { status: "fresh" },
    })
}

fn totals(used: Used) -> impl Payload {
    let [input_cost, output_cost, cache_read_cost, cache_write_cost] = used.cost_by_kind;
    object! {
        input: used.input,
        output: used.output,
        cache_read: used.cache_read,
        cache_write: used.cache_write,
        total_tokens: used.tokens(),
        total_cost: used.cost,
        input_cost,
        output_cost,
        cache_read_cost,
        cache_write_cost,
        missing_cost_entries: used.unpriced_calls,
    }
}
