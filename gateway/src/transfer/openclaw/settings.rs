//! What OpenClaw keeps about a session, in `sessions.json` and in the rows of `sessions.list`.

use claw_config::ThinkingLevel;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer};
use serde_json::Value;

use crate::domain::SendPolicy;
use crate::store::SessionRecord;
use crate::transcript::headline;

const TITLE_CHARS: usize = 200;

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    pub session_id: Option<String>,
    pub session_file: Option<String>,
    pub archived: bool,
    updated_at: Option<f64>,
    label: Option<String>,
    display_name: Option<String>,
    archived_at: Option<f64>,
    pinned: bool,
    pinned_at: Option<f64>,
    provider_override: Option<String>,
    model_override: Option<String>,
    #[serde(deserialize_with = "if_known")]
    thinking_level: Option<ThinkingLevel>,
    verbose_level: Option<String>,
    #[serde(deserialize_with = "if_known")]
    send_policy: Option<SendPolicy>,
}

impl Settings {
    /// `newest` is the time of the session's last entry.
    pub fn into_head(self, key: &str, newest: i64) -> SessionRecord {
        let mut head = SessionRecord {
            key: key.to_owned(),
            session_id: self.session_id.unwrap_or_else(crate::transcript::new_id),
            label: self.label.filter(|label| !label.trim().is_empty()),
            archived: self.archived || self.archived_at.is_some(),
            updated_at: self.updated_at.map_or(newest, |at| at as i64),
            ..SessionRecord::default()
        };
        let details = &mut head.details;
        let title = self.display_name.map(|name| headline(&name, TITLE_CHARS));
        details.title = title.filter(|title| !title.is_empty());
        details.pinned = self.pinned || self.pinned_at.is_some();
        details.model = match (self.provider_override, self.model_override) {
            (Some(provider), Some(model)) => Some(format!("{provider}/{model}")),
            (_, model) => model,
        };
        details.thinking_level = self.thinking_level;
        details.verbose_level = self.verbose_level;
        details.send_policy = self.send_policy;
        head
    }
}

/// A choice that this gateway does not offer is left at its default.
pub fn if_known<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(deserializer)?).ok())
}
