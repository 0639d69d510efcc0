//! Amounts of money, and what tokens cost.

use std::fmt;
use std::iter::Sum;

use claw_config::ModelCost;
use serde::{Serialize, Serializer};

use crate::transcript::Usage;

const BILLION: i64 = 1_000_000_000;
const TOKENS_PER_PRICE: u128 = 1_000_000;
/// No real call comes near this. It keeps a provider's wrong figure from overflowing a sum.
const MAX_PER_CALL: i64 = 1_000_000 * BILLION;

/// Billionths of the currency that the prices are in. In JSON it is a number of whole units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, schemars::JsonSchema)]
#[schemars(inline)]
pub struct Money(#[schemars(with = "f64")] pub i64);

impl Money {
    pub fn from_units(units: f64) -> Self {
        Self((units * BILLION as f64).round() as i64)
    }

    pub fn units(self) -> f64 {
        self.0 as f64 / BILLION as f64
    }

    /// 1 means that all of `limit` is used.
    pub fn part_of(self, limit: Self) -> f64 {
        match limit.0 {
            0 => 1.0,
            limit => self.0 as f64 / limit as f64,
        }
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        Self(amounts.fold(0, |sum, it| sum.saturating_add(it.0)))
    }
}

impl fmt::Display for Money {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.units())
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.units())
    }
}

/// The cost of input, output, cache reads and cache writes, in that order.
pub type Cost = [Money; 4];

/// What a million tokens of each kind cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Price(Cost);

impl Price {
    /// `None` without `input` or `output`. A negative price, which routers give for a model that varies, is unknown too.
    pub fn of(cost: &ModelCost) -> Option<Self> {
        let input = cost.input?;
        let [read, write] = [cost.cache_read, cost.cache_write].map(|it| it.unwrap_or(input));
        let prices = [input, cost.output?, read, write];
        (prices.iter().all(|&it| it >= 0.0)).then(|| Self(prices.map(Money::from_units)))
    }

    /// Each part is rounded to the nearest billionth.
    pub fn cost_of(&self, reported: Usage, estimated: Usage) -> Cost {
        let (reported, estimated) = (reported.counts(), estimated.counts());
        std::array::from_fn(|kind| {
            let tokens = u128::from(reported[kind].saturating_add(estimated[kind]));
            let exact = tokens * u128::from(self.0[kind].0.unsigned_abs());
            let rounded = (exact + TOKENS_PER_PRICE / 2) / TOKENS_PER_PRICE;
            Money(i64::try_from(rounded).unwrap_or(i64::MAX).min(MAX_PER_CALL))
        })
    }
}
