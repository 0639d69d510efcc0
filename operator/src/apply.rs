//! Reads and writes the objects of one namespace.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::object::{Key, Kind, MANAGER, Names, Objects, digest, items};
use crate::problem::Problem;

/// A digest of what was last applied. It shows that a field has been dropped since.
const APPLIED_ANNOTATION: &str = "clawgateway.dev/applied";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{}", .0.message)]
    Problem(Problem),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

pub struct Namespace<'a> {
    pub client: &'a Client,
    pub name: &'a str,
}

impl Namespace<'_> {
    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), self.name, &kind.resource())
    }

    /// Those of `keys` that exist.
    pub async fn read(&self, keys: BTreeSet<Key>) -> kube::Result<Objects> {
        // Any other name cannot exist, and must not become part of a request's path.
        let is_name_char = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
        let keys = keys.into_iter().filter(|key| {
            key.name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && key.name.chars().all(is_name_char)
        });
        let reads = keys.map(async |key| {
            let found = self.api(key.kind).get_opt(&key.name).await?;
            Ok::<_, kube::Error>(found.map(|object| (key, json!(object))))
        });
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    /// Applies the objects that differ, and records them in `live`. Nothing is written if a name is
    /// taken or if the API server would refuse any of them.
    pub async fn apply(
        &self,
        names: Names<'_>,
        wanted: &Objects,
        live: &mut Objects,
    ) -> Result<(), Failure> {
        let mut changes = Vec::new();
        for (key, body) in wanted {
            let found = live.get(key);
            if found.is_some_and(|found| !names.owns(found)) {
                let message = format!("{key} exists, and does not belong to this gateway");
                return Err(Problem::new("NameConflict", message).into());
            }
            changes.extend(change(key, body, found).map(|body| (key, body, found.is_some())));
        }
        for (key, body, exists) in &changes {
            self.write(key, body, *exists, true).await?;
        }
        for (key, body, exists) in changes {
            let written = self.write(key, &body, exists, false).await?;
            tracing::info!("applied {key}");
            live.insert(key.clone(), json!(written));
        }
        Ok(())
    }

    async fn write(
        &self,
        key: &Key,
        body: &Value,
        exists: bool,
        dry_run: bool,
    ) -> Result<DynamicObject, Failure> {
        let api = self.api(key.kind);
        let params = |force| PatchParams {
            dry_run,
            force,
            ..PatchParams::apply(MANAGER)
        };
        // Without force, an object that someone else has created since the read is not taken over.
        let mut result = api
            .patch(&key.name, &params(exists), &Patch::Apply(body))
            .await;
        // Applying merges ports by number. If one was renumbered by hand, that would leave two of
        // one name, so the list is replaced.
        if exists
            && matches!(&result, Err(kube::Error::Api(status)) if is_duplicate(&status.message))
        {
            result = api
                .patch(&key.name, &params(false), &Patch::Merge(body))
                .await;
        }
        result.map_err(|error| match error {
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 413 | 422) => {
                Problem::new("Rejected", format!("{key}: {}", status.message)).into()
            }
            error => error.into(),
        })
    }

    pub async fn delete(&self, key: &Key, found: &Value) -> kube::Result<()> {
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: found["metadata"]["uid"].as_str().map(str::to_owned),
            resource_version: None,
        });
        match self.api(key.kind).delete(&key.name, &params).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            result => drop(result?),
        }
        tracing::info!("deleted {key}");
        Ok(())
    }
}

fn is_duplicate(message: &str) -> bool {
    message.contains(".ports[") && message.contains("Duplicate value")
}

/// What to apply, unless `found` already is as wanted.
fn change(key: &Key, wanted: &Value, found: Option<&Value>) -> Option<Value> {
    let mut body = wanted.clone();
    body["metadata"]["annotations"][APPLIED_ANNOTATION] = digest(wanted);
    if let Some(found) = found {
        if contains(found, &body) {
            return None;
        }
        // The write is for the object that was read. A Secret must also be unchanged since, or a
        // credential that someone has just replaced would be put back.
        let guard = match key.kind {
            Kind::Secret => "resourceVersion",
            _ => "uid",
        };
        body["metadata"][guard] = found["metadata"][guard].clone();
    }
    Some(body)
}

/// Whether `found` has all of `wanted`. It may have more: defaults, and fields that others own.
fn contains(found: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, field)| match name.as_str() {
            // These are replaced whole, so an addition is drift too.
            "selector" | "podSelector" | "command" | "args" => found[name] == *field,
            "ingress" | "from" | "rules" if items(&found[name]).count() != items(field).count() => {
                false
            }
            _ => contains(&found[name], field),
        }),
        Value::Array(list) => list
            .iter()
            .all(|item| items(found).any(|candidate| contains(candidate, item))),
        _ => found == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_difference_in_the_wanted_fields_is_a_change() {
        let key = Kind::Service.named("demo");
        let wanted = json!({"spec": {"selector": {"app": "a"}, "ports": [{"port": 1}]}});
        let mut found = change(&key, &wanted, None).unwrap();
        found["metadata"]["annotations"]["example.test/x"] = json!("y");
        found["spec"]["ports"] = json!([{"port": 2}, {"port": 1, "protocol": "TCP"}]);
        assert_eq!(change(&key, &wanted, Some(&found)), None);

        let fewer = json!({"spec": {"selector": {"app": "a"}}});
        assert!(change(&key, &fewer, Some(&found)).is_some());
        found["spec"]["selector"]["more"] = json!("b");
        assert!(change(&key, &wanted, Some(&found)).is_some());
    }
}
