//! Who pays for a run.

use serde::{Deserialize, Serialize};

use super::Tenant;

/// The tenant and the user whose use a model call counts as.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Payer {
    pub tenant: Tenant,
    pub user_id: String,
    /// The keys of `gateway.auth.groups` that hold for the user.
    pub groups: Vec<String>,
}
