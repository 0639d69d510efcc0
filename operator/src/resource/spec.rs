//! The resource's `spec`.
#![expect(
    clippy::duplicated_attributes,
    reason = "printer columns repeat their type"
)]

use k8s_openapi::api::core::v1::{
    Affinity, Container, EnvFromSource, EnvVar, LocalObjectReference, ResourceRequirements,
    Toleration, TopologySpreadConstraint, Volume, VolumeMount,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::backing::{Database, Nats};
use super::common::{Labels, SecretKey};
use super::network::{HttpRoute, Ingress, Monitoring, NetworkPolicy};
use super::sandbox::Sandbox;
use super::status::Status;
use super::workspace::Workspace;

/// The desired state of the gateway. Every field is optional.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "clawgateway.dev",
    version = "v1alpha1",
    kind = "ClawGateway",
    shortname = "claw",
    namespaced,
    doc = "A replicated Claw Gateway, with its database and its NATS server.",
    status = "Status",
    // Uninstalling the chart would otherwise delete the definition, and every gateway with it.
    annotation("helm.sh/resource-policy", "keep"),
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.summary"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Serving", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Generation", type_ = "integer", json_path = ".status.runningGeneration", priority = 1),
    printcolumn(name = "Backup", type_ = "date", json_path = ".status.lastBackupTime", priority = 1),
    printcolumn(name = "URL", type_ = "string", json_path = ".status.url"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The number of gateway pods. Leave it out if an autoscaler sets it.
    #[serde(default = "default_replicas")]
    #[schemars(range(min = 0))]
    pub replicas: i32,

    /// The gateway's settings, as in its configuration file. `${VAR}` in a string is replaced from
    /// `env` and `envFrom`. Pods listen on every interface, whatever `gateway.bind` says.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(with = "claw_config::Config")]
    pub config: Value,

    /// Environment variables of the gateway, as in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 500),
        extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]),
        extend("x-kubernetes-validations" = [{
            "rule": "self.all(e, !(e.name in ['CLAW_TOKEN', 'OPENCLAW_GATEWAY_TOKEN', 'CLAW_DATABASE_URL', 'CLAW_NATS_URL']))",
            "message": "set the token with tokenFrom, and the URLs with database.urlFrom and nats.urlFrom",
        }, {
            "rule": "self.all(e, !(e.name in ['CLAW_CONFIG', 'CLAW_BIND', 'CLAW_PORT', 'CLAW_METRICS_PORT', 'CLAW_DRAIN_SECONDS']))",
            "message": "the operator sets the configuration file, address, ports and drain time: use config.gateway.port and drainSeconds",
        }])
    )]
    pub env: Vec<EnvVar>,

    /// Secrets and ConfigMaps whose keys become environment variables, as in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env_from: Vec<EnvFromSource>,

    /// The Secret key with the token that clients present. Without it, and unless `config.gateway.auth`
    /// has a `token`, a `password` or another `mode`, one is generated
    /// into the key `token` of the Secret `NAME-token`.
    pub token_from: Option<SecretKey>,

    /// Postgres, which holds the transcripts. Without `urlFrom` the operator runs one instance.
    #[serde(default)]
    pub database: Database,

    /// NATS, which carries events between pods. Without `urlFrom` the operator runs one instance.
    #[serde(default)]
    pub nats: Nats,

    /// The default workspace of the agents, mounted read-only at `/workspace`. It replaces
    /// `config.agents.defaults.workspace`.
    pub workspace: Option<Workspace>,

    /// Runs commands in pods of their own.
    pub sandbox: Option<Sandbox>,

    /// Creates an Ingress.
    pub ingress: Option<Ingress>,

    /// Creates an HTTPRoute, which needs the Gateway API.
    pub http_route: Option<HttpRoute>,

    /// Creates NetworkPolicies. They let only the gateway's pods reach a managed Postgres or NATS.
    pub network_policy: Option<NetworkPolicy>,

    /// Creates a ServiceMonitor, which needs the Prometheus Operator.
    pub monitoring: Option<Monitoring>,

    /// How many seconds a stopping pod gives its runs to finish, before it hands them to other pods.
    #[serde(default = "default_drain_seconds")]
    #[schemars(range(min = 0, max = 3600))]
    pub drain_seconds: i32,

    /// The gateway's image, with `claw-gateway` on its PATH. Default: the operator's image.
    #[schemars(length(min = 1))]
    pub image: Option<String>,

    /// The pull policy of the gateway's, Postgres's and NATS's images.
    #[serde(default)]
    pub image_pull_policy: PullPolicy,

    /// Secrets for pulling the gateway's, Postgres's and NATS's images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalObjectReference>,

    /// The gateway container's resources. Default: requests of 50m CPU and 128Mi memory.
    pub resources: Option<ResourceRequirements>,

    /// More volumes for the gateway's pods. Names that start with `claw-` are reserved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), extend("x-kubernetes-validations" = [{
        "rule": "self.all(v, !v.name.startsWith('claw-'))",
        "message": "volume names that start with claw- are the operator's",
    }]))]
    pub volumes: Vec<Volume>,

    /// More mounts for the gateway's container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volume_mounts: Vec<VolumeMount>,

    /// More containers for the gateway's pods. They start before the gateway and stop after it.
    /// Unless they say otherwise, they drop all capabilities and cannot gain privileges.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), extend("x-kubernetes-validations" = [{
        "rule": "self.all(c, c.name != 'gateway')",
        "message": "a sidecar cannot be named gateway",
    }]))]
    pub sidecars: Vec<Container>,

    /// The node selector of all pods, those of a managed Postgres and NATS too.
    pub node_selector: Option<Labels>,

    /// The tolerations of all pods, those of a managed Postgres and NATS too.
    pub tolerations: Option<Vec<Toleration>>,

    /// The priority class of all pods, those of a managed Postgres and NATS too.
    pub priority_class_name: Option<String>,

    /// The affinity of the gateway's pods.
    pub affinity: Option<Affinity>,

    /// How the gateway's pods spread. Default: evenly over nodes, where that is possible.
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,

    /// More labels for the gateway's pods.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "['name', 'instance', 'component', 'managed-by'].all(k, !(('app.kubernetes.io/' + k) in self))",
        "message": "the operator sets app.kubernetes.io/name, instance, component and managed-by",
    }]))]
    pub pod_labels: Labels,

    /// More annotations for the gateway's pods.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub pod_annotations: Labels,

    /// The service account of the gateway's pods. Its token is not mounted.
    pub service_account_name: Option<String>,
}

fn default_replicas() -> i32 {
    2
}

fn default_drain_seconds() -> i32 {
    25
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub enum PullPolicy {
    Always,
    #[default]
    IfNotPresent,
    Never,
}
