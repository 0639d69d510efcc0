//! What a pod has only so much of, and each tenant's share of it. `docs/limits.md` has the figures.

mod budget;
mod compute;
mod gauges;
mod memory;
mod quota;
mod tally;

pub use budget::{Budget, Reserved};
pub use compute::compute;
pub use gauges::{Fullness, count_refusal, report};
pub use memory::Memory;
pub use quota::{Counted, Quota};
pub use tally::{Tallied, Tally, TenantTally};
