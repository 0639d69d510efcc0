//! The Kubernetes objects that the operator reads and writes, and what they are called.

use std::collections::BTreeMap;
use std::fmt;

use kube::Resource;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use crate::resource::{ClawGateway, Labels};

pub const MANAGER: &str = "claw-operator";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    ConfigMap,
    Service,
    StatefulSet,
    Deployment,
    PodDisruptionBudget,
    NetworkPolicy,
    Ingress,
    HttpRoute,
    ServiceMonitor,
}

impl Kind {
    pub const BUILT_IN: [Self; 8] = [
        Self::Secret,
        Self::ConfigMap,
        Self::Service,
        Self::StatefulSet,
        Self::Deployment,
        Self::PodDisruptionBudget,
        Self::NetworkPolicy,
        Self::Ingress,
    ];
    /// Kinds whose definition a cluster may lack.
    pub const OPTIONAL: [Self; 2] = [Self::HttpRoute, Self::ServiceMonitor];

    pub fn resource(self) -> ApiResource {
        let (group, kind) = match self {
            Self::Secret => ("", "Secret"),
            Self::ConfigMap => ("", "ConfigMap"),
            Self::Service => ("", "Service"),
            Self::StatefulSet => ("apps", "StatefulSet"),
            Self::Deployment => ("apps", "Deployment"),
            Self::PodDisruptionBudget => ("policy", "PodDisruptionBudget"),
            Self::NetworkPolicy => ("networking.k8s.io", "NetworkPolicy"),
            Self::Ingress => ("networking.k8s.io", "Ingress"),
            Self::HttpRoute => ("gateway.networking.k8s.io", "HTTPRoute"),
            Self::ServiceMonitor => ("monitoring.coreos.com", "ServiceMonitor"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
    }

    pub fn named(self, name: impl Into<String>) -> Key {
        Key {
            kind: self,
            name: name.into(),
        }
    }
}

/// An object in a gateway's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    pub name: String,
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.resource().kind, self.name)
    }
}

/// Objects as JSON. They sort in the order in which to apply them: what a pod needs comes first.
pub type Objects = BTreeMap<Key, Value>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Component {
    Gateway,
    Postgres,
    Nats,
}

impl Component {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Postgres => "postgres",
            Self::Nats => "nats",
        }
    }
}

/// The names and labels that follow from a gateway's name.
#[derive(Clone, Copy)]
pub struct Names<'a>(pub &'a str);

impl Names<'_> {
    /// The name of most of a component's objects.
    pub fn of(self, component: Component) -> String {
        match component {
            Component::Gateway => self.0.to_owned(),
            _ => format!("{}-{}", self.0, component.name()),
        }
    }

    pub fn config(self) -> Key {
        Kind::Secret.named(format!("{}-config", self.0))
    }

    /// The Secret with a component's generated credential, and its key there.
    pub fn credential(self, component: Component) -> (Key, &'static str) {
        let (name, key) = match component {
            Component::Gateway => (format!("{}-token", self.0), "token"),
            _ => (self.of(component), "password"),
        };
        (Kind::Secret.named(name), key)
    }

    pub fn workload(self, component: Component) -> Key {
        match component {
            Component::Postgres => Kind::StatefulSet.named(self.of(component)),
            _ => Kind::Deployment.named(self.of(component)),
        }
    }

    /// Every object that this gateway can have.
    pub fn children(self) -> Vec<Key> {
        let mut keys = vec![self.config()];
        for component in [Component::Gateway, Component::Postgres, Component::Nats] {
            keys.extend([
                self.credential(component).0,
                self.workload(component),
                Kind::Service.named(self.of(component)),
                Kind::NetworkPolicy.named(self.of(component)),
            ]);
        }
        let more = [Kind::PodDisruptionBudget, Kind::Ingress].into_iter();
        keys.extend(more.chain(Kind::OPTIONAL).map(|kind| kind.named(self.0)));
        keys
    }

    pub fn selector(self, component: Component) -> Labels {
        let labels = [
            ("app.kubernetes.io/name", "claw-gateway"),
            (INSTANCE_LABEL, self.0),
            ("app.kubernetes.io/component", component.name()),
        ];
        labels.map(|(key, value)| (key.into(), value.into())).into()
    }

    pub fn labels(self, component: Component) -> Labels {
        let mut labels = self.selector(component);
        labels.insert(MANAGED_BY_LABEL.into(), MANAGER.into());
        labels
    }

    /// Whether `object` was made for a gateway of this name. It goes by name and not by uid, so
    /// that a resource which is deleted and applied again, or restored, takes up what was left.
    pub fn owns(self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let mut owners = items(&metadata["ownerReferences"]);
        match owners.find(|owner| owner["controller"] == true) {
            Some(owner) => owner["kind"] == *ClawGateway::kind(&()) && owner["name"] == self.0,
            None => {
                let labels = &metadata["labels"];
                labels[MANAGED_BY_LABEL] == MANAGER && labels[INSTANCE_LABEL] == self.0
            }
        }
    }
}

/// The items of a JSON list that may be absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn digest(value: &Value) -> Value {
    let sum = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, value.to_string().as_bytes());
    json!(hex::encode(&sum.as_ref()[..16]))
}
