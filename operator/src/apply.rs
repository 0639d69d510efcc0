//! Reads and writes the objects of one namespace.

use std::collections::BTreeSet;

use futures_util::future::{join_all, try_join_all};
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::object::{Key, Kind, MANAGER, Names, Objects};
use crate::problem::Problem;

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

    /// Returns those of the objects named by `keys` that exist.
    pub async fn read(&self, keys: BTreeSet<Key>) -> kube::Result<Objects> {
        // An object with an invalid name cannot exist, and the name must not enter a request's path.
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
        let is_taken = |key: &&Key| live.get(key).is_some_and(|found| !names.owns(found));
        if let Some(key) = wanted.keys().find(is_taken) {
            let message = format!("{key} exists, and does not belong to this gateway");
            return Err(Problem::new("NameConflict", message).into());
        }
        // A dry run shows whether an object would change. Comparing here would not, because only
        // the API server knows its defaults and which fields belong to other managers.
        let dry_runs = wanted
            .iter()
            .map(|(key, body)| self.write(key, body, live.get(key), true));
        let dry_runs: Vec<_> = join_all(dry_runs)
            .await
            .into_iter()
            .collect::<Result<_, _>>()?;
        for ((key, body), preview) in wanted.iter().zip(dry_runs) {
            let found = live.get(key);
            if found.cloned().map(without_volatile_fields) != Some(without_volatile_fields(preview))
            {
                let written = self.write(key, body, found, false).await?;
                tracing::info!("applied {key}");
                live.insert(key.clone(), written);
            }
        }
        Ok(())
    }

    async fn write(
        &self,
        key: &Key,
        body: &Value,
        found: Option<&Value>,
        dry_run: bool,
    ) -> Result<Value, Failure> {
        let mut body = body.clone();
        if let Some(found) = found {
            // The write must fail if the object was replaced after it was read. For a Secret it must
            // fail after any change, or it would overwrite a credential that someone has just set.
            let precondition = match key.kind {
                Kind::Secret => "resourceVersion",
                _ => "uid",
            };
            body["metadata"][precondition] = found["metadata"][precondition].clone();
        }
        let exists = found.is_some();
        let api = self.api(key.kind);
        let params = |force| PatchParams {
            dry_run,
            force,
            ..PatchParams::apply(MANAGER)
        };
        // Without force, an object that someone else has created since the read is not taken over.
        let mut result = api
            .patch(&key.name, &params(exists), &Patch::Apply(&body))
            .await;
        // Server-side apply merges ports by number. If someone changed a port's number, the result
        // has two ports with the same name and is refused. A merge patch replaces the whole list.
        if exists
            && matches!(&result, Err(kube::Error::Api(status)) if is_duplicate_port_error(&status.message))
        {
            result = api
                .patch(&key.name, &params(false), &Patch::Merge(&body))
                .await;
        }
        result
            .map(|object| json!(object))
            .map_err(|error| match error {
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

fn is_duplicate_port_error(message: &str) -> bool {
    message.contains(".ports[") && message.contains("Duplicate value")
}

/// Removes the fields that change without an edit, so that two versions can be compared.
fn without_volatile_fields(mut object: Value) -> Value {
    object["status"] = Value::Null;
    for field in ["generation", "managedFields", "resourceVersion"] {
        object["metadata"][field] = Value::Null;
    }
    object
}
