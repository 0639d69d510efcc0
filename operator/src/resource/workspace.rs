//! Where the agents' configured folder comes from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workspace {
    /// The name of a ConfigMap whose keys are files at the top, such as `AGENTS.md`.
    #[schemars(length(min = 1, max = 253))]
    pub config_map: Option<String>,

    /// For each folder, such as `skills/pdf`, the name of a ConfigMap whose keys are its files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, String>,

    /// For each path, such as `skills/pdf/SKILL.md`, the file's text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,

    /// A volume that holds the whole tree, in place of `configMap`, `folders` and `files`.
    pub volume: Option<WorkspaceVolume>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkspaceVolume {
    /// The name of one of `spec.volumes`.
    pub name: String,
    /// The folder within the volume. Default: its top.
    pub path: Option<String>,
}
