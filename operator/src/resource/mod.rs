//! The `ClawGateway` resource. Doc comments on its types are what `kubectl explain` shows.

mod backing;
mod common;
mod crd;
mod network;
mod raw;
mod sandbox;
mod spec;
mod status;
mod workspace;

pub use backing::S3;
pub use common::{Labels, SecretKey};
pub use crd::crd_yaml;
pub use network::{HttpRoute, Ingress, Monitoring, NetworkPolicy};
pub use raw::RawGateway;
pub use sandbox::Sandbox;
pub use spec::{ClawGateway, Spec};
pub use status::{ConditionType, Status};
pub use workspace::{Workspace, WorkspaceVolume};
