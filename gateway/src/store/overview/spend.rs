//! What all tenants have used in a month.

use std::ops::Range;

use serde::Serialize;
use sqlx::Row;

use crate::domain::{Money, Tenant, UsagePlace, Used, date_of};
use crate::store::access::Access;
use crate::store::tenants::budgets::spent;
use crate::store::tenants::usage::{usage_sums, used_from};
use crate::store::{Result, Store};

#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelDay {
    pub date: String,
    pub model: String,
    pub calls: i64,
    pub unpriced_calls: i64,
    pub total_tokens: i64,
    pub cost: Money,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct TenantSpend {
    pub tenant: String,
    pub cost: Money,
}

pub struct UsageRow {
    pub place: UsagePlace,
    pub used: Used,
}

impl Store {
    pub async fn spend_by_day(&self, share: &Tenant, days: Range<i64>) -> Result<Vec<ModelDay>> {
        let select = sqlx::query(
            "SELECT day, model, CAST(SUM(calls) AS BIGINT), CAST(SUM(calls - priced_calls) AS BIGINT),
                CAST(SUM(tokens) AS BIGINT), CAST(SUM(cost) AS BIGINT)
            FROM gateway_usage WHERE day >= $1 AND day < $2 GROUP BY day, model ORDER BY day, model",
        );
        let rows = self
            .for_reading(share)
            .rows(select.bind(days.start).bind(days.end))
            .await?;
        let days = rows.iter().map(|row| {
            Ok(ModelDay {
                date: date_of(row.try_get(0)?).to_string(),
                model: row.try_get(1)?,
                calls: row.try_get(2)?,
                unpriced_calls: row.try_get(3)?,
                total_tokens: row.try_get(4)?,
                cost: Money(row.try_get(5)?),
            })
        });
        days.collect()
    }

    /// Those that have spent the most come first.
    pub async fn spend_by_tenant(
        &self,
        share: &Tenant,
        month: i64,
        limit: i64,
    ) -> Result<Vec<TenantSpend>> {
        by_tenant(self.for_reading(share), month, limit).await
    }

    /// The same for the pod's own use, with the gateway's total.
    pub async fn spend_of_all(&self, month: i64) -> Result<(Vec<TenantSpend>, Money)> {
        let tenants = by_tenant(self.for_pod(), month, i64::MAX).await?;
        let select = sqlx::query(concat!("SELECT ", spent!("$1"))).bind(month);
        let row = self.for_pod().read().await?.only_row(select).await?;
        Ok((tenants, Money(row.try_get(0)?)))
    }

    /// The rows that follow `after`, and are before the day `end`.
    pub async fn usage_rows(
        &self,
        share: &Tenant,
        after: UsagePlace,
        end: i64,
        limit: i64,
    ) -> Result<Vec<UsageRow>> {
        let select = sqlx::query(concat!(
            "SELECT day, tenant, user_id, model, ",
            usage_sums!(),
            " FROM token_usage WHERE (day, tenant, user_id, model) > ($1, $2, $3, $4) AND day < $5
            GROUP BY day, tenant, user_id, model ORDER BY day, tenant, user_id, model LIMIT $6"
        ));
        let select = select
            .bind(after.0)
            .bind(after.1)
            .bind(after.2)
            .bind(after.3);
        let rows = self
            .for_reading(share)
            .rows_by_index(select.bind(end).bind(limit))
            .await?;
        let usage = rows.iter().map(|row| {
            Ok(UsageRow {
                place: UsagePlace(
                    row.try_get(0)?,
                    row.try_get(1)?,
                    row.try_get(2)?,
                    row.try_get(3)?,
                ),
                used: used_from(row)?,
            })
        });
        usage.collect()
    }
}

async fn by_tenant(access: Access<'_>, month: i64, limit: i64) -> Result<Vec<TenantSpend>> {
    let select = sqlx::query(
        "SELECT tenant, CAST(SUM(cost) AS BIGINT) AS spent FROM monthly_spend WHERE month = $1
        GROUP BY tenant ORDER BY spent DESC, tenant LIMIT $2",
    );
    let rows = access.rows(select.bind(month).bind(limit)).await?;
    let tenants = rows.iter().map(|row| {
        Ok(TenantSpend {
            tenant: row.try_get(0)?,
            cost: Money(row.try_get(1)?),
        })
    });
    tenants.collect()
}
