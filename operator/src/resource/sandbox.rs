use k8s_openapi::api::core::v1::ResourceRequirements;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sandbox {
    /// The image with the programs for commands. It needs a shell and glibc.
    #[schemars(length(min = 1))]
    pub image: String,
    /// The number of sandbox pods.
    #[serde(default = "default_replicas")]
    #[schemars(range(min = 1))]
    pub replicas: i32,
    /// The resources of each pod. By default its memory is limited to 1Gi.
    pub resources: Option<ResourceRequirements>,
}

fn default_replicas() -> i32 {
    2
}
