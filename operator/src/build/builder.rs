//! Collects objects, and gives each the metadata that all of them share.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::object::{Component, Key, Kind, Objects, drop_nulls};
use crate::platform::Platform;
use crate::validate::{ValidGateway, ValidWorkspace};

/// The entry of the config Secret that has the agents' folder.
pub const WORKSPACE_ARCHIVE: &str = "workspace.zip";

/// The entries of the config Secret.
type Files = BTreeMap<String, String>;

/// Collects one gateway's objects. The other files of this module add a method for each part.
pub struct Builder<'a> {
    pub valid: &'a ValidGateway<'a>,
    pub platform: &'a Platform,
    objects: Objects,
    pub files: Files,
}

impl<'a> Builder<'a> {
    pub fn new(valid: &'a ValidGateway<'a>, platform: &'a Platform) -> Self {
        Self {
            platform,
            valid,
            objects: Objects::new(),
            files: Files::new(),
        }
    }

    /// Adds the config Secret last, because every part contributes files to it.
    pub fn finish(mut self) -> Objects {
        let mut config = secret(&self.files);
        let archive = self
            .valid
            .workspace
            .as_ref()
            .and_then(ValidWorkspace::archive);
        config["data"][WORKSPACE_ARCHIVE] = json!(archive.map(|it| ByteString(it.to_vec())));
        self.add(Component::Gateway, self.valid.names.config(), config);
        self.objects
    }

    /// Completes `body` with its type, name, labels and owner.
    pub fn add(&mut self, component: Component, key: Key, mut body: Value) {
        let resource = key.kind.resource();
        body["apiVersion"] = resource.api_version.into();
        body["kind"] = resource.kind.into();
        let metadata = &mut body["metadata"];
        metadata["name"] = key.name.as_str().into();
        for (label, value) in self.valid.names.labels(component) {
            metadata["labels"][label] = value.into();
        }
        // The Postgres password, the encryption key and the backups have no owner, so that they outlive the resource as the data does.
        if (component, key.kind) != (Component::Postgres, Kind::Secret)
            && key.kind != Kind::PersistentVolumeClaim
            && key != self.valid.names.encryption_key().0
        {
            metadata["ownerReferences"] = json!([self.valid.owner]);
        }
        drop_nulls(&mut body);
        self.objects.insert(key, body);
    }

    /// Adds an object that has the component's own name.
    pub fn add_named(&mut self, component: Component, kind: Kind, body: Value) {
        self.add(component, kind.named(self.valid.names.of(component)), body);
    }

    pub fn add_credential(&mut self, component: Component, value: &str) {
        let (key, entry) = self.valid.names.credential(component);
        self.add(
            component,
            key,
            secret(&[(entry.to_owned(), value.to_owned())].into()),
        );
    }

    pub fn add_encryption_key(&mut self, value: &str) {
        let (key, entry) = self.valid.names.encryption_key();
        self.add(
            Component::Gateway,
            key,
            secret(&[(entry.to_owned(), value.to_owned())].into()),
        );
    }

    pub fn add_service(&mut self, component: Component, ports: Value) {
        let selector = self.valid.names.selector(component);
        let body = json!({"spec": {"selector": selector, "ports": ports}});
        self.add_named(component, Kind::Service, body);
    }

    pub fn add_policy(&mut self, component: Component, rules: Value) {
        let body = json!({"spec": {
            "podSelector": {"matchLabels": self.valid.names.selector(component)},
            "policyTypes": ["Ingress"],
            "ingress": rules,
        }});
        self.add_named(component, Kind::NetworkPolicy, body);
    }
}

fn secret(files: &Files) -> Value {
    let encoded = files
        .iter()
        .map(|(name, text)| (name, ByteString(text.clone().into())));
    json!({"data": encoded.collect::<BTreeMap<_, _>>()})
}
