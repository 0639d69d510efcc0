use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::Labels;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("maxLength" = 253, "x-kubernetes-validations" = [{
    "rule": "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')",
    "message": "must be a host name in lower case, with no scheme, port, path or wildcard",
}]))]
pub struct Host(pub String);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ingress {
    /// The host name that clients connect to. Its origin is allowed for browsers.
    pub host: Host,
    /// The ingress class. Default: the cluster's.
    pub class_name: Option<String>,
    /// Serves the host over TLS.
    pub tls: Option<IngressTls>,
    /// Annotations for the Ingress.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressTls {
    /// The Secret with the certificate. Default: the ingress controller's own certificate.
    pub secret_name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpRoute {
    /// The host name that clients connect to. Its origin is allowed for browsers.
    pub host: Host,
    /// The Gateways that the route attaches to.
    #[schemars(length(min = 1, max = 32))]
    pub parent_refs: Vec<ParentRef>,
    /// Whether the Gateways' listeners serve TLS. This decides the URL and the allowed origin.
    #[serde(default = "default_tls")]
    pub tls: bool,
    /// Whether the route turns its time limit off. Default: true, except on GKE, which refuses that and gets a GCPBackendPolicy.
    pub timeouts: Option<bool>,
}

fn default_tls() -> bool {
    true
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ParentRef {
    /// The Gateway's name.
    pub name: String,
    /// The Gateway's namespace. Default: this resource's.
    pub namespace: Option<String>,
    /// The name of one of its listeners. Default: all of them.
    pub section_name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkPolicy {
    /// Who may reach the chat port, such as the ingress controller. Default: anyone.
    pub from: Option<Vec<NetworkPolicyPeer>>,
    /// Who may reach the metrics port, such as Prometheus. Default: any pod in the cluster.
    pub metrics_from: Option<Vec<NetworkPolicyPeer>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Monitoring {
    /// The time between scrapes, such as `30s`. Default: Prometheus's own.
    #[schemars(length(max = 16), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[1-9][0-9]*[smh]$')",
        "message": "must be a duration such as 30s or 1m",
    }]))]
    pub interval: Option<String>,
    /// Labels for the ServiceMonitor, by which Prometheus selects it.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}
