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
        let is_taken = |key: &&Key| live.get(key).is_some_and(|found| !names.owns(found));
        if let Some(key) = wanted.keys().find(is_taken) {
            let message = format!("{key} exists, and does not belong to this gateway");
            return Err(Problem::new("NameConflict", message).into());
        }
        // Only the API server knows its defaults, and which fields belong to others.
        let trials = wanted
            .iter()
            .map(|(key, body)| self.write(key, body, live.get(key), true));
        let trials: Vec<_> = join_all(trials)
            .await
            .into_iter()
            .collect::<Result<_, _>>()?;
        for ((key, body), trial) in wanted.iter().zip(trials) {
            let found = live.get(key);
            if found.cloned().map(substance) != Some(substance(trial)) {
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
            // The write is for the object that was read. A Secret must also be unchanged since, or
            // a credential that someone has just replaced would be put back.
            let guard = match key.kind {
                Kind::Secret => "resourceVersion",
                _ => "uid",
            };
            body["metadata"][guard] = found["metadata"][guard].clone();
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
        // Applying merges ports by number. If one was renumbered by hand, that would leave two of
        // one name, so the list is replaced.
        if exists
            && matches!(&result, Err(kube::Error::Api(status)) if is_duplicate(&status.message))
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

fn is_duplicate(message: &str) -> bool {
    message.contains(".ports[") && message.contains("Duplicate value")
}

/// An object without the parts that change by themselves.
fn substance(mut object: Value) -> Value {
    object["status"] = Value::Null;
    for field in ["generation", "managedFields", "resourceVersion"] {
        object["metadata"][field] = Value::Null;
    }
    object
}
