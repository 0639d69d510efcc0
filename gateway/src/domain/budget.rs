//! The budgets that hold for whoever pays for a run.

use claw_config::Config;

use super::{DAY_MS, Error, Money, Payer, date_of, month_of};

/// The store's SQL uses these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum BudgetKind {
    /// The tenant's `dailyTokenBudget`. The others are a `monthlyBudget`.
    Tokens,
    Member,
    Tenant,
    Gateway,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Budgets {
    pub payer: Payer,
    pub tokens: Option<u64>,
    pub member: Option<Money>,
    pub tenant: Option<Money>,
    pub gateway: Option<Money>,
}

impl Payer {
    /// `None` if no budget holds for them.
    pub fn budgets(self, config: &Config) -> Option<Budgets> {
        let budgets = Budgets::of(config, self);
        let money = budgets.member.or(budgets.tenant).or(budgets.gateway);
        (budgets.tokens.is_some() || money.is_some()).then_some(budgets)
    }
}

impl Budgets {
    pub fn of(config: &Config, payer: Payer) -> Self {
        let limits = config.tenants.limits_of(payer.tenant.as_str());
        Self {
            tokens: limits.daily_token_budget,
            member: config.member_budget(&payer.groups).map(Money::from_units),
            tenant: limits.monthly_budget.map(Money::from_units),
            gateway: config.tenants.total.monthly_budget.map(Money::from_units),
            payer,
        }
    }

    /// The gateway's amount is left out, because it is not the business of every user.
    pub fn refusal(&self, used_up: BudgetKind, now_ms: i64) -> Error {
        let today = now_ms / DAY_MS;
        let ms_until = |day: i64| (day * DAY_MS - now_ms).cast_unsigned();
        let [member, tenant] = [self.member, self.tenant].map(Option::unwrap_or_default);
        let (holder, what) = match used_up {
            BudgetKind::Tokens => {
                return Error::TokenBudget {
                    budget: self.tokens.unwrap_or_default(),
                    renewed_in_ms: ms_until(today + 1),
                };
            }
            BudgetKind::Member => (
                "member",
                format!("you have used your monthlyBudget of {member}"),
            ),
            BudgetKind::Tenant => (
                "tenant",
                format!("the tenant has used its monthlyBudget of {tenant}"),
            ),
            BudgetKind::Gateway => (
                "gateway",
                "the gateway has used its monthlyBudget for all tenants".to_owned(),
            ),
        };
        let renewal = month_of(today).end;
        Error::MonthlyBudget {
            holder,
            message: format!(
                "{what}, which is renewed on {} at 00:00 UTC",
                date_of(renewal)
            ),
            renewed_in_ms: ms_until(renewal),
        }
    }
}
