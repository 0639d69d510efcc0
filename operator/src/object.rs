//! The Kubernetes objects that the operator reads and writes, and what they are called.

use std::collections::BTreeMap;
use std::fmt;

use kube::Resource;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::Value;
use strum::{AsRefStr, EnumIter, IntoEnumIterator};

use crate::resource::{ClawGateway, Labels};

pub const MANAGER: &str = "claw-operator";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, AsRefStr, EnumIter)]
pub enum Kind {
    Secret,
    ConfigMap,
    PersistentVolumeClaim,
    Service,
    StatefulSet,
    Deployment,
    CronJob,
    PodDisruptionBudget,
    NetworkPolicy,
    Ingress,
    #[strum(serialize = "HTTPRoute")]
    HttpRoute,
    ServiceMonitor,
    #[strum(serialize = "GCPBackendPolicy")]
    GcpBackendPolicy,
}

impl Kind {
    /// Kinds whose definition a cluster may lack.
    pub const OPTIONAL: [Self; 3] = [
        Self::HttpRoute,
        Self::ServiceMonitor,
        Self::GcpBackendPolicy,
    ];

    pub fn resource(self) -> ApiResource {
        let group = match self {
            Self::Secret | Self::ConfigMap | Self::PersistentVolumeClaim | Self::Service => "",
            Self::StatefulSet | Self::Deployment => "apps",
            Self::CronJob => "batch",
            Self::GcpBackendPolicy => "networking.gke.io",
            Self::PodDisruptionBudget => "policy",
            Self::NetworkPolicy | Self::Ingress => "networking.k8s.io",
            Self::HttpRoute => "gateway.networking.k8s.io",
            Self::ServiceMonitor => "monitoring.coreos.com",
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", self.as_ref()))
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
        write!(formatter, "{} {}", self.kind.as_ref(), self.name)
    }
}

/// Objects as JSON. They are applied in this map's order, so `Kind` lists what a pod needs first.
pub type Objects = BTreeMap<Key, Value>;

#[derive(Clone, Copy, Debug, PartialEq, AsRefStr, EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Component {
    Gateway,
    Postgres,
    Nats,
    Sandbox,
    Backup,
}

/// The names and labels that follow from a gateway's name.
#[derive(Clone, Copy)]
pub struct Names<'a>(pub &'a str);

impl Names<'_> {
    /// The name of most of a component's objects.
    pub fn of(self, component: Component) -> String {
        match component {
            Component::Gateway => self.0.to_owned(),
            _ => format!("{}-{}", self.0, component.as_ref()),
        }
    }

    pub fn config(self) -> Key {
        Kind::Secret.named(format!("{}-config", self.0))
    }

    /// The Secret with a component's generated credential, and its key there.
    pub fn credential(self, component: Component) -> (Key, &'static str) {
        let (name, key) = match component {
            Component::Gateway => (format!("{}-token", self.0), "token"),
            Component::Sandbox => (self.of(component), "token"),
            _ => (self.of(component), "password"),
        };
        (Kind::Secret.named(name), key)
    }

    /// The Secret with the key that encrypts users' tokens, and its key there.
    pub fn encryption_key(self) -> (Key, &'static str) {
        (Kind::Secret.named(format!("{}-encryption", self.0)), "key")
    }

    pub fn backup_volume(self) -> Key {
        Kind::PersistentVolumeClaim.named(self.of(Component::Backup))
    }

    /// It is never scheduled. Users make a Job from it.
    pub fn restore(self) -> Key {
        Kind::CronJob.named(format!("{}-restore", self.0))
    }

    pub fn workload(self, component: Component) -> Key {
        match component {
            Component::Postgres => Kind::StatefulSet.named(self.of(component)),
            Component::Backup => Kind::CronJob.named(self.of(component)),
            _ => Kind::Deployment.named(self.of(component)),
        }
    }

    /// Every object that this gateway can have.
    pub fn children(self) -> Vec<Key> {
        let mut keys = vec![self.config(), self.encryption_key().0];
        keys.extend([
            self.workload(Component::Backup),
            self.restore(),
            self.backup_volume(),
        ]);
        for component in Component::iter().filter(|it| *it != Component::Backup) {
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
            ("app.kubernetes.io/component", component.as_ref()),
        ];
        labels.map(|(key, value)| (key.into(), value.into())).into()
    }

    pub fn selector_text(self, component: Component) -> String {
        let labels = self.selector(component).into_iter();
        Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(",")
    }

    pub fn labels(self, component: Component) -> Labels {
        let mut labels = self.selector(component);
        labels.insert(MANAGED_BY_LABEL.into(), MANAGER.into());
        labels
    }

    /// Whether `object` was made for a gateway of this name. It compares names and not uids, so
    /// that a resource which is created again, or restored, adopts the objects left from before.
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

pub fn digest(value: &Value) -> String {
    let sum = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, value.to_string().as_bytes());
    hex::encode(&sum.as_ref()[..16])
}

/// Leaves out the fields that were built from `None`, so that the operator does not claim them.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
