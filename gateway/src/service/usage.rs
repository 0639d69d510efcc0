//! What a tenant or a user has used, and how much of their budgets that is.

use jiff::civil::Date;

use super::Service;
use crate::domain::{
    Budgets, Caller, DAY_MS, Money, Payer, Permission, Result, date_of, day_of, month_of,
};
use crate::store::DailyUsage;
pub use crate::store::Used;

pub struct UsageDay {
    pub date: Date,
    pub used: Used,
    pub models: Vec<DailyUsage>,
}

pub struct BudgetUse {
    /// `member`, `tenant` or `gateway`.
    pub holder: &'static str,
    /// 1 means that it is used up.
    pub part: f64,
    /// What is spent and the limit, if the caller may know them.
    pub amounts: Option<(Money, Money)>,
}

impl Service {
    /// The newest days with any use before the date `before`, and whether there are more.
    /// With `is_own`, only the caller's own calls count.
    pub async fn usage(
        &self,
        caller: &Caller,
        is_own: bool,
        before: Option<Date>,
        limit: usize,
    ) -> Result<(Vec<UsageDay>, bool)> {
        caller.require(if is_own {
            Permission::Read
        } else {
            Permission::Usage
        })?;
        let (user_id, before) = (
            is_own.then(|| caller.user_id()),
            day_of(before.unwrap_or(Date::MAX)),
        );
        let usage = self
            .store
            .usage(&caller.tenant, user_id, before, limit as i64 + 1)
            .await?;
        let days = usage.chunk_by(|one, next| one.day == next.day);
        let mut days = days.map(|models| UsageDay {
            date: date_of(models[0].day),
            used: models
                .iter()
                .map(|it| it.used)
                .fold(Used::default(), Used::plus),
            models: models.to_vec(),
        });
        Ok((days.by_ref().take(limit).collect(), days.next().is_some()))
    }

    /// Each of the last `count` days, oldest first. It is the tenant's use if the caller may see that, and else their own.
    pub async fn recent_usage(&self, caller: &Caller, count: usize) -> Result<Vec<(Date, Used)>> {
        let is_own = caller.require(Permission::Usage).is_err();
        let (days, _) = self.usage(caller, is_own, None, count).await?;
        let used_on = |date| days.iter().find(|day| day.date == date).map(|day| day.used);
        let dates = (self.today() + 1 - count as i64..=self.today()).map(date_of);
        Ok(dates
            .map(|date| (date, used_on(date).unwrap_or_default()))
            .collect())
    }

    /// The monthly budgets that hold for the caller, and the time at which they are renewed.
    pub async fn budget_use(&self, caller: &Caller) -> Result<(Vec<BudgetUse>, i64)> {
        caller.require(Permission::Read)?;
        let payer = Payer {
            tenant: caller.tenant.clone(),
            user_id: caller.user_id().to_owned(),
            groups: caller.groups.clone(),
        };
        let (budgets, month) = (
            Budgets::of(&self.settings.current().config, payer),
            month_of(self.today()),
        );
        let limits = [
            (
                "member",
                budgets.member.filter(|_| caller.crossed_from.is_none()),
                true,
            ),
            (
                "tenant",
                budgets.tenant,
                caller.require(Permission::Usage).is_ok(),
            ),
            (
                "gateway",
                budgets.gateway,
                caller.require_gateway_admin().is_ok(),
            ),
        ];
        let spent = match limits.iter().any(|(_, limit, _)| limit.is_some()) {
            true => {
                self.store
                    .spent_in_month(&budgets.payer, month.start)
                    .await?
            }
            false => Default::default(),
        };
        let uses =
            limits
                .into_iter()
                .zip(spent)
                .filter_map(|((holder, limit, may_know), spent)| {
                    limit.map(|limit| BudgetUse {
                        holder,
                        part: spent.part_of(limit),
                        amounts: may_know.then_some((spent, limit)),
                    })
                });
        Ok((uses.collect(), month.end * DAY_MS))
    }

    pub(super) fn today(&self) -> i64 {
        self.membership.now_ms() / DAY_MS
    }
}
