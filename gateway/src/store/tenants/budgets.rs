//! What counts against each budget. The macros take the SQL of their arguments.

use sqlx::Row;

use crate::domain::{Budgets, DAY_MS, Money, Payer, month_of};
use crate::store::database::Write;
use crate::store::{Result, Store};

/// Rows of `tenant` and `tokens`.
macro_rules! tokens_today {
    () => {
        "(SELECT tenant, input + output + cache_read + cache_write + estimated AS tokens FROM token_usage
            WHERE day = (SELECT now_ms FROM clock) / 86400000) AS today"
    };
}

/// What one user, one tenant or the gateway has spent in a month.
macro_rules! spent {
    ($month:literal, user $user:literal) => {
        spent!($month, "monthly_spend", " AND user_id = ", $user)
    };
    ($month:literal, tenant $tenant:literal) => {
        spent!($month, "monthly_spend", " AND tenant = ", $tenant)
    };
    ($month:literal) => {
        spent!($month, "gateway_spend", "", "")
    };
    ($month:literal, $table:literal, $column:literal, $value:literal) => {
        concat!(
            "(SELECT CAST(COALESCE(SUM(cost), 0) AS BIGINT) FROM ",
            $table,
            " WHERE month = ",
            $month,
            $column,
            $value,
            ")"
        )
    };
}

/// The `BudgetKind` that is used up, or NULL. The parameters are those of [`bind`]. A monthly budget
/// comes first, because waiting for the next day would not help.
macro_rules! used_up {
    ($tenant:literal $user:literal $month:literal $of_member:literal $of_tenant:literal $of_gateway:literal $tokens:literal) => {
        concat!(
            "CASE WHEN ", $of_gateway, " <= ", spent!($month), " THEN 'gateway'",
            " WHEN ", $of_tenant, " <= ", spent!($month, tenant $tenant), " THEN 'tenant'",
            " WHEN ", $of_member, " <= ", spent!($month, user $user), " THEN 'member'",
            " WHEN ", $tokens, " <= (SELECT COALESCE(SUM(tokens), 0) FROM ", tokens_today!(), " WHERE tenant = ", $tenant, ") THEN 'tokens' END"
        )
    };
}
pub(crate) use {spent, tokens_today, used_up};

/// No limit is the largest number. With NULL, Postgres would find it cheaper to plan the statement each time.
pub fn bind(write: Write, budgets: &Budgets, now: i64) -> Write {
    let money = [budgets.member, budgets.tenant, budgets.gateway].map(|it| it.map(|it| it.0));
    let tokens = budgets.tokens.and_then(|it| i64::try_from(it).ok());
    let write = write
        .bind(budgets.payer.tenant.as_str())
        .bind(budgets.payer.user_id.as_str())
        .bind(month_of(now / DAY_MS).start);
    let limits = money.into_iter().chain([tokens]);
    limits.fold(write, |write, limit| write.bind(limit.unwrap_or(i64::MAX)))
}

impl Store {
    /// What the user, their tenant and the gateway have spent. The read counts against the tenant's share.
    pub async fn spent_in_month(&self, payer: &Payer, month: i64) -> Result<[Money; 3]> {
        let select = sqlx::query(concat!(
            "SELECT ",
            spent!("$1", user "$2"),
            ", ",
            spent!("$1", tenant "$3"),
            ", ",
            spent!("$1")
        ));
        let select = select
            .bind(month)
            .bind(payer.user_id.as_str())
            .bind(payer.tenant.as_str());
        let mut db = self.for_reading(&payer.tenant).read().await?;
        let row = db.only_row(select).await?;
        Ok([row.try_get(0)?, row.try_get(1)?, row.try_get(2)?].map(Money))
    }
}
