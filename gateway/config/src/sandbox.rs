//! The keys under an agent's `sandbox`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unset::is_unset;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SandboxConfig {
    /// With `off`, the tenant `default` gets the host's shell. Other tenants are always confined. Default: `all`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mode: Option<SandboxMode>,
    /// Files and folders that every tenant's commands may read and run, beside the system's.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub read_paths: Option<Vec<PathBuf>>,
    /// Folders that every tenant's commands may also write to, with no limit.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub write_paths: Option<Vec<PathBuf>>,
}

/// Whose commands are confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxMode {
    All,
    Off,
}

impl SandboxConfig {
    pub(crate) fn or(&self, defaults: &Self) -> Self {
        let (own, defaults) = (self.clone(), defaults.clone());
        Self {
            mode: own.mode.or(defaults.mode),
            read_paths: own.read_paths.or(defaults.read_paths),
            write_paths: own.write_paths.or(defaults.write_paths),
        }
    }
}
