//! What counts against each budget. The macros take the SQL of their arguments.

use std::sync::OnceLock;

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

/// The arms of a `CASE` that gives the `BudgetKind` that is used up. The parameters are those of [`bind`].
/// A monthly budget comes first, because waiting for the next day would not help.
macro_rules! used_up {
    ($tenant:literal $user:literal $month:literal $of_gateway:literal $of_tenant:literal $of_member:literal $tokens:literal) => {
        [
            concat!(" WHEN ", $of_gateway, " <= ", spent!($month), " THEN 'gateway'"),
            concat!(" WHEN ", $of_tenant, " <= ", spent!($month, tenant $tenant), " THEN 'tenant'"),
            concat!(" WHEN ", $of_member, " <= ", spent!($month, user $user), " THEN 'member'"),
            concat!(" WHEN ", $tokens, " <= (SELECT COALESCE(SUM(tokens), 0) FROM ", tokens_today!(), " WHERE tenant = ", $tenant, ") THEN 'tokens'"),
        ]
    };
}
pub(crate) use {spent, tokens_today, used_up};

/// A statement that checks budgets. It has one text for each set of them, so that a budget which is not set costs nothing.
pub struct BudgetCheck {
    template: &'static str,
    arms: [&'static str; 4],
    texts: [OnceLock<String>; 16],
}

impl BudgetCheck {
    /// In `template`, `USED_UP` stands for the `BudgetKind` or NULL. `arms` are from [`used_up`].
    pub const fn new(template: &'static str, arms: [&'static str; 4]) -> Self {
        Self {
            template,
            arms,
            texts: [const { OnceLock::new() }; 16],
        }
    }

    pub fn sql(&self, budgets: &Budgets) -> &str {
        let limits = limits(budgets);
        let set = limits
            .iter()
            .fold(0, |set, limit| 2 * set + usize::from(limit.is_some()));
        self.texts[set].get_or_init(|| {
            let arms = self
                .arms
                .iter()
                .zip(limits)
                .filter_map(|(arm, limit)| limit.map(|_| *arm));
            let case = format!("CASE WHEN FALSE THEN ''{} END", String::from_iter(arms));
            self.template.replace("USED_UP", &case)
        })
    }
}

fn limits(budgets: &Budgets) -> [Option<i64>; 4] {
    let [gateway, tenant, member] =
        [budgets.gateway, budgets.tenant, budgets.member].map(|it| it.map(|it| it.0));
    [
        gateway,
        tenant,
        member,
        budgets.tokens.and_then(|it| it.try_into().ok()),
    ]
}

pub fn bind(write: Write, budgets: &Budgets, now: i64) -> Write {
    let write = write
        .bind(budgets.payer.tenant.as_str())
        .bind(budgets.payer.user_id.as_str())
        .bind(month_of(now / DAY_MS).start);
    limits(budgets)
        .into_iter()
        .fold(write, |write, limit| write.bind(limit.unwrap_or_default()))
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
