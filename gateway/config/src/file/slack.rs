//! Reads `channels.slack` apart from the rest, so that a section which only OpenClaw can use turns Slack off and
//! does not stop the gateway.

use serde_json::{Map, Value, json};

use super::conform::{Findings, conform};
use super::include::Sources;
use super::secrets::Secrets;
use crate::{ConfigError, SlackConfig};

const KEY: [&str; 2] = ["channels", "slack"];

const SECRET_KEYS: [&str; 3] = ["botToken", "appToken", "signingSecret"];

/// Removes the section from `tree`, and returns it if Slack is on. An error is a fault other than a missing secret.
pub fn take(
    tree: &mut Value,
    sources: &Sources,
    secrets: &Secrets,
    findings: &mut Findings,
    warnings: &mut Vec<String>,
) -> Result<Option<SlackConfig>, ConfigError> {
    let channels = tree.get_mut("channels").and_then(Value::as_object_mut);
    let mut section = channels
        .and_then(|it| it.remove("slack"))
        .unwrap_or_default();
    if section.is_null() || section["enabled"] == false {
        return Ok(None);
    }
    if let Some(fields) = section.as_object_mut() {
        adapt(fields);
    }
    let read = || {
        conform::<SlackConfig>(&mut section, &KEY, sources, secrets, findings)?;
        let mut slack: SlackConfig = serde_json::from_value(section)
            .map_err(|_| ConfigError::new(&KEY, "has a value of the wrong type"))?;
        if slack.enabled == Some(false) {
            return Ok(None);
        }
        slack.complete(secrets.env).map(|()| Some(slack))
    };
    let slack = read().or_else(|fault: ConfigError| {
        warnings.push(format!("{fault}, so Slack is off"));
        // A secret that is gone from the file must stop working.
        match fault.key.get(KEY.len()) {
            Some(key) if SECRET_KEYS.contains(&key.as_str()) => Ok(None),
            _ => Err(fault.in_sources(sources)),
        }
    })?;
    let is_name = |key: &&String| {
        key.starts_with('#') || (*key != "*" && !key.contains(|c: char| c.is_ascii_digit()))
    };
    for name in slack
        .iter()
        .flat_map(|it| it.channels.keys())
        .filter(is_name)
    {
        warnings.push(format!(
            "channels.slack.channels: {name:?} seems to be a name, and only a channel's id matches"
        ));
    }
    Ok(slack)
}

/// Rewrites OpenClaw's other spellings.
fn adapt(section: &mut Map<String, Value>) {
    if let Some(Value::Object(accounts)) = section.get_mut("accounts")
        && accounts.len() == 1
        && let Some(Value::Object(only)) = accounts.values().next().cloned()
    {
        section.remove("accounts");
        section.extend(only);
    }
    if let Some(Value::Object(mut direct)) = section.remove("dm") {
        if direct.remove("enabled") == Some(false.into()) {
            section.insert("dmPolicy".to_owned(), "disabled".into());
        }
        for (old, new) in [("policy", "dmPolicy"), ("allowFrom", "allowFrom")] {
            if let Some(value) = direct.remove(old) {
                section.entry(new).or_insert(value);
            }
        }
        if !direct.is_empty() {
            section.insert("dm".to_owned(), direct.into());
        }
    }
    if let Some(streaming) = section.get_mut("streaming") {
        match streaming.clone() {
            Value::Bool(is_on) => {
                *streaming = json!({"mode": if is_on { "partial" } else { "off" }})
            }
            Value::String(mode) => *streaming = json!({"mode": mode}),
            _ => {}
        }
    }
    if let Some(Value::Object(channels)) = section.get_mut("channels") {
        for channel in channels.values_mut().filter_map(Value::as_object_mut) {
            if let Some(allow) = channel.remove("allow") {
                channel.entry("enabled").or_insert(allow);
            }
        }
    }
}
