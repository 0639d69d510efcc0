//! What one model call has used.

use super::{Cost, Payer, Price};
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
