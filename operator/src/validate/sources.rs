//! The Secrets and ConfigMaps that a spec names: whether they are there, and what a change to one needs.

use std::path::Path;

use k8s_openapi::api::core::v1::Volume;
use serde_json::{Value, json};

use super::environment::is_read_by_process;
use crate::object::{Kind, Objects};
use crate::problem::Problem;
use crate::references::{Reference, contents, entry_text, references, startup_references};
use crate::resource::Spec;

/// A variable of the settings may be missing, because it may be a token that was taken away. That is the `Ok` problem.
pub fn check(spec: &Spec, live: &Objects) -> Result<Option<Problem>, Problem> {
    let (needed, for_settings): (Vec<_>, Vec<_>) = spec
        .env
        .iter()
        .partition(|it| is_read_by_process(&it.name, spec));
    let first_fault = |variables: Vec<_>| {
        let mut references = variables
            .into_iter()
            .filter_map(|it| Reference::of_env("env", it));
        references.find_map(|it| fault_in(&it, live))
    };
    let mut others = references(spec).into_iter().filter(|it| it.field != "env");
    if let Some(problem) = others
        .find_map(|it| fault_in(&it, live))
        .or_else(|| first_fault(needed))
    {
        return Err(problem);
    }
    check_startup_entries(spec, live).map(|()| first_fault(for_settings))
}

fn fault_in(reference: &Reference, live: &Objects) -> Option<Problem> {
    let object = &reference.object;
    let fault = match live.get(object).map(|found| contents(object.kind, found)) {
        _ if reference.optional => return None,
        None => "does not exist".to_owned(),
        Some(has) => format!(
            "has no key {}",
            reference.entries.iter().find(|it| !has.contains_key(*it))?
        ),
    };
    let reason = match object.kind {
        Kind::Secret => "MissingSecret",
        Kind::PersistentVolumeClaim => "MissingVolumeClaim",
        _ => "MissingConfigMap",
    };
    Some(Problem::new(
        reason,
        format!("spec.{}: {object} {fault}", reference.field),
    ))
}

fn check_startup_entries(spec: &Spec, live: &Objects) -> Result<(), Problem> {
    for reference in startup_references(spec) {
        let (field, object, entry) = (reference.field, &reference.object, &reference.entries[0]);
        let value = entry_text(live, object, entry).unwrap_or_default();
        let value = value.trim().to_ascii_lowercase();
        let is_postgres = value.starts_with("postgres://") || value.starts_with("postgresql://");
        let fault = if value.is_empty() {
            "is empty"
        } else if field == "database.urlFrom" && !is_postgres {
            "is not a postgres:// URL"
        } else {
            continue;
        };
        let message = format!("spec.{field}: the key {entry} of {object} {fault}");
        return Err(Problem::new("InvalidSecret", message));
    }
    Ok(())
}

/// The contents of the objects that pods read themselves: those that need a new pod, and those that it reads again.
pub fn mounted(spec: &Spec, live: &Objects) -> [Value; 2] {
    let contents_of = |references: Vec<Reference>| {
        let found = references.iter().map(|it| live.get(&it.object));
        Value::from_iter(found.map(|it| json!(it.map(|it| [&it["data"], &it["binaryData"]]))))
    };
    let (watched, others): (Vec<_>, Vec<_>) =
        spec.volumes.iter().partition(|it| is_read_again(it, spec));
    let of_volumes =
        |volumes: Vec<_>| Vec::from_iter(volumes.into_iter().flat_map(Reference::of_volume));
    let mut read_once = of_volumes(others);
    read_once.extend(
        references(spec)
            .into_iter()
            .filter(|it| it.field == "sidecars"),
    );
    [read_once, of_volumes(watched)].map(contents_of)
}

/// Whether it is the workspace, or has a file of `secrets.providers`. A `subPath` is never updated.
fn is_read_again(volume: &Volume, spec: &Spec) -> bool {
    let workspace = spec.workspace.as_ref().and_then(|it| it.volume.as_ref());
    let providers = spec.config["secrets"]["providers"]
        .as_object()
        .into_iter()
        .flatten();
    let files = Vec::from_iter(providers.filter_map(|(_, it)| it["path"].as_str().map(Path::new)));
    let mut mounts = spec
        .volume_mounts
        .iter()
        .filter(|it| it.name == volume.name && it.sub_path.is_none());
    workspace.is_some_and(|it| it.name == volume.name)
        || mounts.any(|mount| files.iter().any(|file| file.starts_with(&mount.mount_path)))
}
