//! The two config files in a gateway's config Secret: the newest settings, and the last that a pod has accepted.

use claw_config::SETTINGS_ID_VARIABLE;
use serde_json::Value;

use crate::object::{Names, Objects};
use crate::pods::GatewayPod;
use crate::references::entry_text;

pub const NEWEST: &str = "settings.json";
pub const LAST_GOOD: &str = "last-good-settings.json";

fn read(names: Names, live: &Objects, file: &str) -> Option<Value> {
    serde_json::from_str(&entry_text(live, &names.config(), file)?).ok()
}

fn id_of(file: &Value) -> Option<&str> {
    file["env"]["vars"][SETTINGS_ID_VARIABLE].as_str()
}

pub fn newest_id(names: Names, live: &Objects) -> Option<String> {
    id_of(&read(names, live, NEWEST)?).map(str::to_owned)
}

/// What a pod is to start on if it cannot use the newest settings. `were_refused` is the last word
/// of the pods. Without any word, the older file goes, since it may hold credentials that are gone.
pub fn last_good(
    names: Names,
    live: &Objects,
    pods: &[GatewayPod],
    were_refused: bool,
) -> Option<Value> {
    let newest = read(names, live, NEWEST).filter(|it| id_of(it).is_some());
    let is_accepted = match pods.iter().any(|pod| pod.status.is_some()) {
        true => pods
            .iter()
            .any(|pod| pod.runs(newest.as_ref().and_then(id_of))),
        false => !were_refused,
    };
    newest
        .filter(|_| is_accepted)
        .or_else(|| read(names, live, LAST_GOOD))
}
