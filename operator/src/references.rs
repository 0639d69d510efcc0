//! The Secrets, ConfigMaps and volume claims that a spec names, and their contents.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, Volume};
use serde::Deserialize;
use serde_json::Value;

use crate::object::{Key, Kind, Objects, items};
use crate::resource::Spec;

pub struct Reference {
    /// The field of the spec that names the object.
    pub field: &'static str,
    pub object: Key,
    /// The entries that the pods need from the object.
    pub entries: Vec<String>,
    pub optional: bool,
}

impl Reference {
    fn new(field: &'static str, object: Key, optional: Option<bool>) -> Self {
        Self {
            field,
            object,
            entries: Vec::new(),
            optional: optional.unwrap_or(false),
        }
    }

    fn with_entry(mut self, entry: &str) -> Self {
        self.entries.push(entry.to_owned());
        self
    }

    pub fn of_env(field: &'static str, variable: &EnvVar) -> Option<Self> {
        let source = variable.value_from.as_ref()?;
        let (object, entry, optional) = match (&source.secret_key_ref, &source.config_map_key_ref) {
            (Some(from), _) => (Kind::Secret.named(&from.name), &from.key, from.optional),
            (_, Some(from)) => (Kind::ConfigMap.named(&from.name), &from.key, from.optional),
            _ => return None,
        };
        Some(Self::new(field, object, optional).with_entry(entry))
    }

    pub fn of_env_from(field: &'static str, source: &EnvFromSource) -> Option<Self> {
        let (object, optional) = match (&source.secret_ref, &source.config_map_ref) {
            (Some(from), _) => (Kind::Secret.named(&from.name), from.optional),
            (_, Some(from)) => (Kind::ConfigMap.named(&from.name), from.optional),
            _ => return None,
        };
        Some(Self::new(field, object, optional))
    }

    /// Works on JSON, where plain and projected volumes name their sources in the same way.
    pub fn of_volume(volume: &Volume) -> Vec<Self> {
        let volume = serde_json::json!(volume);
        let parents = items(&volume["projected"]["sources"]).chain([&volume]);
        let sources = parents.flat_map(|parent| {
            [
                (Kind::Secret, &parent["secret"]),
                (Kind::ConfigMap, &parent["configMap"]),
            ]
        });
        let reference = |(kind, source): (Kind, &Value)| {
            let name = source["name"].as_str().or(source["secretName"].as_str())?;
            let whole = Self::new("volumes", kind.named(name), source["optional"].as_bool());
            let entries = items(&source["items"]).filter_map(|item| item["key"].as_str());
            Some(entries.fold(whole, Self::with_entry))
        };
        sources.filter_map(reference).collect()
    }
}

/// Every Secret and ConfigMap that the gateway's pods read. Pull secrets and an Ingress's certificate
/// are left out, because the kubelet and the ingress controller read those.
pub fn references(spec: &Spec) -> Vec<Reference> {
    let mut found = startup_references(spec);
    let workspace = workspace_objects(spec).into_iter();
    found.extend(workspace.map(|object| Reference::new("workspace", object, None)));
    let mut environment = |fields: [&'static str; 2], env: &[EnvVar], from: &[EnvFromSource]| {
        found.extend(env.iter().filter_map(|v| Reference::of_env(fields[0], v)));
        found.extend(
            from.iter()
                .filter_map(|s| Reference::of_env_from(fields[1], s)),
        );
    };
    environment(["env", "envFrom"], &spec.env, &spec.env_from);
    for sidecar in &spec.sidecars {
        environment(
            ["sidecars"; 2],
            sidecar.env.as_deref().unwrap_or_default(),
            sidecar.env_from.as_deref().unwrap_or_default(),
        );
    }
    found.extend(spec.volumes.iter().flat_map(Reference::of_volume));
    let s3 = spec.database.backup.as_ref().and_then(|it| it.s3.as_ref());
    let secret = s3.and_then(|it| it.secret_name.as_ref());
    found.extend(
        secret.map(|name| Reference::new("database.backup", Kind::Secret.named(name), None)),
    );
    found
}

/// The workspace's ConfigMaps, or the claim of its volume.
fn workspace_objects(spec: &Spec) -> Vec<Key> {
    let Some(workspace) = &spec.workspace else {
        return Vec::new();
    };
    let claim = workspace.volume.as_ref().and_then(|from| {
        let volume = spec.volumes.iter().find(|it| it.name == from.name)?;
        let claim = volume.persistent_volume_claim.as_ref()?;
        Some(Kind::PersistentVolumeClaim.named(&claim.claim_name))
    });
    let config_maps = workspace
        .config_map
        .iter()
        .chain(workspace.folders.values());
    let config_maps = config_maps.map(|name| Kind::ConfigMap.named(name));
    config_maps.chain(claim).collect()
}

/// The Secret keys that the gateway itself needs in order to start.
pub fn startup_references(spec: &Spec) -> Vec<Reference> {
    let fields = [
        ("tokenFrom", &spec.token_from),
        ("database.urlFrom", &spec.database.url_from),
        ("database.caFrom", &spec.database.ca_from),
        ("nats.urlFrom", &spec.nats.url_from),
        ("nats.caFrom", &spec.nats.ca_from),
        ("nats.credentialsFrom", &spec.nats.credentials_from),
    ];
    let references = fields.into_iter().filter_map(|(field, from)| {
        let from = from.as_ref()?;
        Some(Reference::new(field, Kind::Secret.named(&from.name), None).with_entry(&from.key))
    });
    references.collect()
}

/// The entries of a Secret or a ConfigMap.
pub fn contents(kind: Kind, object: &Value) -> BTreeMap<String, Vec<u8>> {
    let (encoded, plain) = match kind {
        Kind::Secret => (&object["data"], &Value::Null),
        _ => (&object["binaryData"], &object["data"]),
    };
    let encoded = BTreeMap::<String, ByteString>::deserialize(encoded).unwrap_or_default();
    let plain = BTreeMap::<String, String>::deserialize(plain).unwrap_or_default();
    let encoded = encoded.into_iter().map(|(key, bytes)| (key, bytes.0));
    let plain = plain.into_iter().map(|(key, text)| (key, text.into()));
    encoded.chain(plain).collect()
}

/// One entry of a Secret or a ConfigMap, if both exist.
pub fn entry_text(live: &Objects, object: &Key, entry: &str) -> Option<String> {
    let bytes = contents(object.kind, live.get(object)?).remove(entry)?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
