//! The Secrets and ConfigMaps that a spec names, and their contents.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, Volume};
use serde::Deserialize;
use serde_json::Value;

use crate::object::{Key, Kind, items};
use crate::resource::Spec;

pub struct Reference {
    /// The field of the spec that holds it.
    pub field: &'static str,
    pub object: Key,
    /// The entries that the pods need from it.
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

    fn needing(mut self, entry: &str) -> Self {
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
        Some(Self::new(field, object, optional).needing(entry))
    }

    pub fn of_env_from(field: &'static str, source: &EnvFromSource) -> Option<Self> {
        let (object, optional) = match (&source.secret_ref, &source.config_map_ref) {
            (Some(from), _) => (Kind::Secret.named(&from.name), from.optional),
            (_, Some(from)) => (Kind::ConfigMap.named(&from.name), from.optional),
            _ => return None,
        };
        Some(Self::new(field, object, optional))
    }

    /// As JSON, the sources of plain and of projected volumes have one shape.
    fn of_volume(volume: &Volume) -> Vec<Self> {
        let volume = serde_json::json!(volume);
        let holders = items(&volume["projected"]["sources"]).chain([&volume]);
        let sources = holders.flat_map(|holder| {
            [
                (Kind::Secret, &holder["secret"]),
                (Kind::ConfigMap, &holder["configMap"]),
            ]
        });
        let reference = |(kind, source): (Kind, &Value)| {
            let name = source["name"].as_str().or(source["secretName"].as_str())?;
            let whole = Self::new("volumes", kind.named(name), source["optional"].as_bool());
            let entries = items(&source["items"]).filter_map(|item| item["key"].as_str());
            Some(entries.fold(whole, Self::needing))
        };
        sources.filter_map(reference).collect()
    }
}

/// All that the gateway's pods read. Pull secrets and an Ingress's certificate are read by others.
pub fn references(spec: &Spec) -> Vec<Reference> {
    let mut found = own_references(spec);
    if let Some(workspace) = &spec.workspace {
        let object = Kind::ConfigMap.named(&workspace.config_map);
        found.push(Reference::new("workspace", object, None));
    }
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
    found
}

/// The Secret keys that the gateway itself needs in order to start.
pub fn own_references(spec: &Spec) -> Vec<Reference> {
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
        Some(Reference::new(field, Kind::Secret.named(&from.name), None).needing(&from.key))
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
