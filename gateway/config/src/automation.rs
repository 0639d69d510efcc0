//! The keys under `cron` and `hooks`.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::unset::is_unset;
use crate::{ConfigError, Secret};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CronConfig {
    /// False stops every job, and keeps users from making more. Default: true.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub enabled: Option<bool>,
    /// How many jobs one user may have. Default: 100.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_jobs: Option<NonZeroU32>,
    /// The shortest time between two scheduled runs of one job. Default: 60.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub min_interval_seconds: Option<NonZeroU32>,
    /// A job is paused once this many of its runs in a row have failed. Default: 5.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub pause_after_failures: Option<NonZeroU32>,
}

impl CronConfig {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    pub fn max_jobs(&self) -> u32 {
        self.max_jobs.map_or(100, NonZeroU32::get)
    }

    pub fn min_interval_ms(&self) -> i64 {
        1000 * i64::from(self.min_interval_seconds.map_or(60, NonZeroU32::get))
    }

    pub fn pause_after_failures(&self) -> u32 {
        self.pause_after_failures.map_or(5, NonZeroU32::get)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HooksConfig {
    /// Lets other systems start runs over HTTP. Default: false.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub enabled: Option<bool>,
    /// A secret that can only call hooks, in the tenant `default`. Users' own tokens work without it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub token: Option<Secret>,
    /// What comes before `/agent` and `/wake`. Default: `/hooks`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub path: Option<String>,
    /// The agents that hooks may reach. `*` is every agent, which is the default.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allowed_agent_ids: Option<Vec<String>>,
    /// The session of a call to `/agent` that names none. Default: a new one for each call.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub default_session_key: Option<String>,
    /// Lets a call name its session. Default: false.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow_request_session_key: Option<bool>,
    /// A session that a call names must start with one of these. Default: any.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allowed_session_key_prefixes: Option<Vec<String>>,
    /// The largest body of a call. Default: 262144.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_body_bytes: Option<NonZeroU32>,
}

impl HooksConfig {
    pub fn is_enabled(&self) -> bool {
        self.enabled == Some(true)
    }

    /// Without a slash at either end.
    pub fn path(&self) -> &str {
        let path = self.path.as_deref();
        path.map_or("hooks", |it| it.trim().trim_matches('/'))
    }

    pub fn max_body_bytes(&self) -> usize {
        self.max_body_bytes.map_or(256 * 1024, NonZeroU32::get) as usize
    }

    pub fn allows_agent(&self, id: &str) -> bool {
        let names = |it: &String| it.trim() == "*" || it.trim().eq_ignore_ascii_case(id);
        let allowed = self.allowed_agent_ids.as_ref();
        allowed.is_none_or(|ids| ids.iter().any(names))
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if self.path().is_empty() {
            let problem = "must be a path of its own, such as /hooks";
            return Err(ConfigError::new(&["hooks", "path"], problem));
        }
        match &self.token {
            Some(token) if token.expose().trim().is_empty() => {
                Err(ConfigError::new(&["hooks", "token"], "must not be blank"))
            }
            _ => Ok(()),
        }
    }
}
