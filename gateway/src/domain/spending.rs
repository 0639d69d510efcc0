//! What model calls have used.

use serde::{Deserialize, Serialize};

use super::{Cost, Money, Payer, Price};
use crate::transcript::Usage;

#[derive(Clone, Debug, Default)]
pub struct Spending {
    pub payer: Payer,
    pub model: String,
    /// As it was at the time of the call.
    pub price: Option<Price>,
    pub reported: Usage,
    /// Our own estimate, where the provider reported nothing.
    pub estimated: Usage,
}

impl Spending {
    /// Zero for a model without a price.
    pub fn cost(&self) -> Cost {
        (self.price.unwrap_or_default()).cost_of(self.reported, self.estimated)
    }
}

/// The sums of some model calls.
#[derive(Serialize, Clone, Copy, Default, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Used {
    pub calls: i64,
    pub input: i64,
    pub output: i64,
    pub cache_read: i64,
    pub cache_write: i64,
    pub estimated: i64,
    /// The calls to a model that had no price.
    pub unpriced_calls: i64,
    pub cost: Money,
    #[serde(skip)]
    pub cost_by_kind: Cost,
}

impl Used {
    pub fn tokens(&self) -> i64 {
        self.input + self.output + self.cache_read + self.cache_write + self.estimated
    }

    pub fn plus(self, other: Self) -> Self {
        let sum = |one: Money, other: Money| [one, other].into_iter().sum::<Money>();
        Self {
            calls: self.calls + other.calls,
            input: self.input + other.input,
            output: self.output + other.output,
            cache_read: self.cache_read + other.cache_read,
            cache_write: self.cache_write + other.cache_write,
            estimated: self.estimated + other.estimated,
            unpriced_calls: self.unpriced_calls + other.unpriced_calls,
            cost: sum(self.cost, other.cost),
            cost_by_kind: std::array::from_fn(|kind| {
                sum(self.cost_by_kind[kind], other.cost_by_kind[kind])
            }),
        }
    }
}

/// A day, a tenant, a user's id and a model. Rows of usage are in this order.
#[derive(Serialize, Deserialize)]
pub struct UsagePlace(pub i64, pub String, pub String, pub String);
