use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use serde::Deserialize;
use serde_json::Value;

use super::spec::{ClawGateway, Spec};
use super::status::Status;

/// A `ClawGateway` whose spec is not decoded yet. The watch uses this type, so that a spec which
/// cannot be decoded is reported in a condition and does not stall the watch.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = ClawGateway)]
pub struct RawGateway {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl RawGateway {
    pub fn spec(&self) -> Result<Spec, serde_path_to_error::Error<serde_json::Error>> {
        serde_path_to_error::deserialize(&self.spec)
    }

    pub fn status(&self) -> Status {
        Status::deserialize(&self.status).unwrap_or_default()
    }
}
