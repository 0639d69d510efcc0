//! The objects that a valid gateway should have. Nothing here reads or writes the cluster.

mod backing;
mod gateway;
mod network;
mod pod;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::object::{Component, Key, Kind, Objects};
use crate::validate::Valid;

/// The entries of the config Secret.
type Files = BTreeMap<&'static str, String>;

pub fn build(valid: &Valid) -> Objects {
    let mut builder = Builder {
        valid,
        objects: Objects::new(),
        files: Files::new(),
    };
    if let Some(password) = &valid.postgres_password {
        builder.postgres(password);
    }
    if let Some(password) = &valid.nats_password {
        builder.nats(password);
    }
    builder.gateway();
    builder.network();
    let config = secret(&builder.files);
    builder.add(Component::Gateway, valid.names.config(), config);
    builder.objects
}

struct Builder<'a> {
    valid: &'a Valid<'a>,
    objects: Objects,
    files: Files,
}

impl Builder<'_> {
    /// Completes `body` with its type, name, labels and owner.
    fn add(&mut self, component: Component, key: Key, mut body: Value) {
        let resource = key.kind.resource();
        body["apiVersion"] = resource.api_version.into();
        body["kind"] = resource.kind.into();
        let metadata = &mut body["metadata"];
        metadata["name"] = key.name.as_str().into();
        for (label, value) in self.valid.names.labels(component) {
            metadata["labels"][label] = value.into();
        }
        // The database's password stays behind with its volume.
        if (component, key.kind) != (Component::Postgres, Kind::Secret) {
            metadata["ownerReferences"] = json!([self.valid.owner]);
        }
        drop_nulls(&mut body);
        self.objects.insert(key, body);
    }

    /// Adds an object that has the component's own name.
    fn add_named(&mut self, component: Component, kind: Kind, body: Value) {
        self.add(component, kind.named(self.valid.names.of(component)), body);
    }

    fn add_credential(&mut self, component: Component, value: &str) {
        let (key, entry) = self.valid.names.credential(component);
        self.add(component, key, secret(&[(entry, value.to_owned())].into()));
    }

    fn add_service(&mut self, component: Component, ports: Value) {
        let selector = self.valid.names.selector(component);
        let body = json!({"spec": {"selector": selector, "ports": ports}});
        self.add_named(component, Kind::Service, body);
    }
}

fn secret(files: &Files) -> Value {
    let encode = |(name, text): (&&'static str, &String)| (*name, ByteString(text.clone().into()));
    json!({"data": files.iter().map(encode).collect::<BTreeMap<_, _>>()})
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
