use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{AsRefStr, EnumIter};

/// The state of the gateway when the operator last reconciled it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the resource that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready`: all wanted pods serve. `Progressing`: pods are starting or being replaced.
    /// `Degraded`: something needs attention, and the message says what.
    /// `ModelsUnreachable`: a pod cannot use an agent's model. `BackupFailed`: the last backup failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The reason of `Degraded` if that is true, or else of another condition that is true, or else of `Ready`.
    pub summary: Option<String>,
    /// The number of gateway pods.
    pub replicas: Option<i32>,
    /// The number of gateway pods that are ready.
    pub ready_replicas: Option<i32>,
    /// The number of gateway pods that have the current settings.
    pub updated_replicas: Option<i32>,
    /// The latest generation of the resource that every pod is known to run.
    pub running_generation: Option<i64>,
    /// When the last backup of the managed Postgres succeeded.
    pub last_backup_time: Option<String>,
    /// The label selector of the gateway's pods, for autoscalers.
    pub selector: Option<String>,
    /// Where clients connect.
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, AsRefStr, EnumIter)]
pub enum ConditionType {
    Ready,
    Progressing,
    Degraded,
    ModelsUnreachable,
    BackupFailed,
}

impl Status {
    pub fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        let mut conditions = self.conditions.iter();
        conditions.find(|condition| condition.type_ == type_.as_ref())
    }

    pub fn true_condition(&self, type_: ConditionType) -> Option<&Condition> {
        self.condition(type_)
            .filter(|condition| condition.status == "True")
    }
}
