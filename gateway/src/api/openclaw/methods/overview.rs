//! What the gateway's admins see of all tenants.

use jiff::civil::Date;

use super::declaration::{Call, Int, Payload, Text};
use crate::domain::{Money, Result, RunState, UsagePlace, date_of};
use crate::service::AuditFilter;

const DEFAULT_ROWS: usize = 100;
const DEFAULT_TOP_TENANTS: usize = 20;
const DEFAULT_EXPORT_ROWS: usize = 2000;

params! {
    struct TenantsParams {
        search: Option<Text<0, 300>>,
        after: Option<Text<1, 300>>,
        limit: Option<Int<1, 500>>,
    }

    struct ReportParams {
        month: Option<Text<1, 20>>,
        limit: Option<Int<1, 50_000>>,
    }

    struct ExportParams {
        month: Option<Text<1, 20>>,
        after: Option<Text<1, 4000>>,
        limit: Option<Int<1, 5000>>,
    }

    struct RunsParams {
        of_tenant: Option<Text<1, 300>>,
        after: Option<Int<1>>,
        limit: Option<Int<1, 500>>,
    }

    struct AbortParams {
        id: Int<1>,
    }

    struct AuditParams {
        of_tenant: Option<Text<1, 300>>,
        actor: Option<Text<0, 300>>,
        action: Option<Text<0, 100>>,
        before: Option<Int<1>>,
        limit: Option<Int<1, 500>>,
    }
}

pub async fn tenants(call: Call<'_>, params: TenantsParams) -> Result<impl Payload> {
    let search = params.search.map(Text::trimmed).unwrap_or_default();
    let after = params.after.as_deref().unwrap_or_default();
    let limit = params.limit.map_or(DEFAULT_ROWS, Int::size);
    let (tenants, has_more) = call
        .service
        .tenants(call.caller, &search, after, limit)
        .await?;
    let limits = &call.settings.config.tenants;
    Ok(object! {
        has_more,
        next_after: tenants.last().filter(|_| has_more).map(|it| it.tenant.clone()),
        tenants: Vec::from_iter(tenants.into_iter().map(|listed| {
            // Those who write in a channel pay for its runs.
            let budget = limits.limits_of(&listed.tenant).monthly_budget;
            let pays = !crate::domain::Tenant::new(&listed.tenant).is_channel();
            object! { monthly_budget: budget.filter(|_| pays), ..listed }
        })),
    })
}

fn first_day(call: Call<'_>, month: Option<Text<1, 20>>) -> Result<Option<Date>> {
    let date = month
        .map(|month| format!("{}-01", month.trim()).parse())
        .transpose();
    date.map_err(|_| call.invalid("month: must be a month, as 2030-12"))
}

pub async fn report(call: Call<'_>, params: ReportParams) -> Result<impl Payload> {
    let (month, limit) = (
        first_day(call, params.month)?,
        params.limit.map_or(DEFAULT_TOP_TENANTS, Int::size),
    );
    let report = call.service.spend_report(call.caller, month, limit).await?;
    Ok(object! {
        month: report.first_day.strftime("%Y-%m").to_string(),
        cost: report.days.iter().map(|day| day.cost).sum::<Money>(),
        monthly_budget: call.settings.config.tenants.total.monthly_budget,
        days: report.days,
        tenants: report.tenants,
        has_more_tenants: report.has_more_tenants,
    })
}

pub async fn export(call: Call<'_>, params: ExportParams) -> Result<impl Payload> {
    let (month, limit) = (
        first_day(call, params.month)?,
        params.limit.map_or(DEFAULT_EXPORT_ROWS, Int::size),
    );
    let after = params
        .after
        .map(|text| serde_json::from_str(&text))
        .transpose();
    let after =
        after.map_err(|_| call.invalid("after: must be the nextAfter of an earlier page"))?;
    let (rows, has_more) = call
        .service
        .usage_rows(call.caller, month, after, limit)
        .await?;
    let last = rows.last().filter(|_| has_more);
    Ok(object! {
        has_more,
        next_after: last.map(|row| serde_json::json!(row.place).to_string()),
        rows: Vec::from_iter(rows.into_iter().map(|row| {
            let UsagePlace(day, tenant, user, model) = row.place;
            object! { date: date_of(day).to_string(), tenant, user, model, ..row.used }
        })),
    })
}

/// A session's key and a run's own id are a user's text, so a run is named by its row.
pub async fn runs(call: Call<'_>, params: RunsParams) -> Result<impl Payload> {
    let (after, limit) = (
        params.after.map_or(0, |Int(id)| id),
        params.limit.map_or(DEFAULT_ROWS, Int::size),
    );
    let tenant = params.of_tenant.as_deref().map(str::trim);
    let (runs, has_more) = call
        .service
        .open_runs(call.caller, tenant, after, limit)
        .await?;
    Ok(object! {
        has_more,
        next_after: runs.last().filter(|_| has_more).map(|it| it.run.row),
        runs: Vec::from_iter(runs.into_iter().map(|open| {
            let run = open.run;
            object! {
                id: run.row,
                tenant: open.key.tenant.as_str().to_owned(),
                agent_id: call.settings.agents.of(&open.key).id.clone(),
                kind: <&'static str>::from(run.kind),
                state: match run.state {
                    RunState::Queued => "queued",
                    RunState::Waiting { .. } => "waiting",
                    _ => "running",
                },
                accepted_at: run.accepted_at,
                user: run.options.user.map(|user| user.name),
            }
        })),
    })
}

pub async fn abort(call: Call<'_>, params: AbortParams) -> Result<impl Payload> {
    let aborted = call
        .service
        .abort_open_run(call.caller, params.id.0)
        .await?;
    Ok(object! { ok: true, aborted })
}

pub async fn audit(call: Call<'_>, params: AuditParams) -> Result<impl Payload> {
    let filter = AuditFilter {
        tenant: params.of_tenant.map(Text::trimmed),
        actor: params.actor.map(Text::trimmed).unwrap_or_default(),
        action: params.action.map(Text::trimmed).unwrap_or_default(),
    };
    let (before, limit) = (
        params.before.map(|Int(id)| id),
        params.limit.map_or(DEFAULT_ROWS, Int::size),
    );
    let (records, next_before) = call
        .service
        .search_audit(call.caller, &filter, before, limit)
        .await?;
    Ok(object! { records, has_more: next_before.is_some(), next_before })
}
