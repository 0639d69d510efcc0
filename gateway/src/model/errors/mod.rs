//! Classifies a provider's errors, and chooses how to change a request that it refused.

pub mod failure;
pub mod phrases;
pub mod workaround;
