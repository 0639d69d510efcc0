//! The keys under `channels`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::tenants::EVERYBODY;
use crate::unset::is_unset;
use crate::{ConfigError, Secret};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChannelsConfig {
    /// Direct messages and mentions in Slack.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub slack: Option<SlackConfig>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SlackConfig {
    /// Default: true.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub enabled: Option<bool>,
    /// `socket` (the default) connects to Slack, and `http` takes signed requests from it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mode: Option<SlackMode>,
    /// The `xoxb-` token. Default: the variable `SLACK_BOT_TOKEN`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub bot_token: Option<Secret>,
    /// The `xapp-` token, for `socket`. Default: the variable `SLACK_APP_TOKEN`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub app_token: Option<Secret>,
    /// For `http`. Default: the variable `SLACK_SIGNING_SECRET`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub signing_secret: Option<Secret>,
    /// Where Slack posts events and clicks, for `http`. Default: `/slack/events`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub webhook_path: Option<String>,
    /// Where Slack's Web API is. Default: `https://slack.com/api`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub api_url: Option<String>,
    /// Who may send direct messages: every user with `pairing` (the default) or `open`, those in
    /// `allowFrom` with `allowlist`, and nobody with `disabled`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub dm_policy: Option<SlackDmPolicy>,
    /// Slack member ids, for `dmPolicy: allowlist`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow_from: Vec<String>,
    /// Where mentions are answered: in `channels` with `allowlist` (the default), in any channel with
    /// `open`, and in none with `disabled`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub group_policy: Option<SlackGroupPolicy>,
    /// By channel id, or `*` for all others.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub channels: BTreeMap<String, SlackChannelConfig>,
    /// Whether a new thread needs a mention of the app. Default: true.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub require_mention: Option<bool>,
    /// How many earlier messages of a thread the agent is shown when it joins. Default: 50.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub history_limit: Option<u32>,
    /// The most bytes in one message, from 500 to the default of 3000.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub text_chunk_limit: Option<u32>,
    /// What is shown while a reply is written.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub streaming: SlackStreamingConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SlackChannelConfig {
    /// Default: true.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub enabled: Option<bool>,
    /// Default: the section's `requireMention`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub require_mention: Option<bool>,
    /// The ids of the Slack members who are answered. Default: every user.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub users: Vec<String>,
    /// Is added to the agent's system prompt.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub system_prompt: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SlackStreamingConfig {
    /// `partial` (the default) and `block` show the text so far, `progress` only that the agent is
    /// working, and `off` nothing.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub mode: Option<SlackStreaming>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SlackMode {
    #[default]
    Socket,
    Http,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SlackDmPolicy {
    #[default]
    Pairing,
    Allowlist,
    Open,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SlackGroupPolicy {
    #[default]
    Allowlist,
    Open,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SlackStreaming {
    #[default]
    Partial,
    Block,
    Progress,
    Off,
}

impl ChannelsConfig {
    /// Slack's settings, if it is on.
    pub fn slack(&self) -> Option<&SlackConfig> {
        self.slack.as_ref().filter(|it| it.enabled != Some(false))
    }
}

impl SlackConfig {
    /// Without a slash at the end.
    pub fn api_url(&self) -> &str {
        let url = self.api_url.as_deref().unwrap_or("https://slack.com/api");
        url.trim().trim_end_matches('/')
    }

    /// `None` in Socket Mode.
    pub fn webhook_path(&self) -> Option<&str> {
        let path = self
            .webhook_path
            .as_deref()
            .map_or("/slack/events", str::trim);
        (self.mode == Some(SlackMode::Http)).then_some(path)
    }

    pub fn admits_direct(&self, member: &str) -> bool {
        match self.dm_policy.unwrap_or_default() {
            SlackDmPolicy::Pairing | SlackDmPolicy::Open => true,
            SlackDmPolicy::Allowlist => lists(&self.allow_from, member),
            SlackDmPolicy::Disabled => false,
        }
    }

    /// The channel's settings, if `member` is answered there.
    pub fn channel(&self, id: &str, is_shared: bool, member: &str) -> Option<SlackChannelConfig> {
        self.served_channel(id, is_shared)
            .filter(|it| it.users.is_empty() || lists(&it.users, member))
    }

    /// The same for any member. A channel that is shared with another organisation must be listed by its id.
    pub fn served_channel(&self, id: &str, is_shared: bool) -> Option<SlackChannelConfig> {
        let named = self.channels.iter().find(|(key, _)| is_same_id(key, id));
        let for_others = || match self.channels.get(EVERYBODY) {
            None if self.group_policy == Some(SlackGroupPolicy::Open) => {
                Some(SlackChannelConfig::default())
            }
            listed => listed.cloned(),
        };
        let mut channel = match named {
            Some((_, channel)) => channel.clone(),
            None => for_others().filter(|_| !is_shared)?,
        };
        channel.require_mention = channel.require_mention.or(self.require_mention);
        let is_on =
            self.group_policy != Some(SlackGroupPolicy::Disabled) && channel.enabled != Some(false);
        is_on.then_some(channel)
    }

    /// Takes missing secrets from the environment, and checks that the settings can be used.
    pub(crate) fn complete(
        &mut self,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<(), ConfigError> {
        let fault = |key, message: &str| ConfigError::new(&["channels", "slack", key], message);
        let second = match self.mode.unwrap_or_default() {
            SlackMode::Socket => (&mut self.app_token, "appToken", "SLACK_APP_TOKEN"),
            SlackMode::Http => (
                &mut self.signing_secret,
                "signingSecret",
                "SLACK_SIGNING_SECRET",
            ),
        };
        for (secret, key, variable) in
            [(&mut self.bot_token, "botToken", "SLACK_BOT_TOKEN"), second]
        {
            let given = [
                secret.as_ref().map(|it| it.expose().to_owned()),
                env(variable),
            ];
            let text = given
                .iter()
                .flatten()
                .map(|it| it.trim())
                .find(|it| !it.is_empty());
            let text = text.ok_or_else(|| fault(key, &format!("is not set, nor is {variable}")))?;
            *secret = Some(text.to_owned().into());
        }
        if !crate::auth::is_protected_url(self.api_url()) {
            return Err(fault("apiUrl", "must be a URL that starts with https://"));
        }
        if self
            .webhook_path()
            .is_some_and(|it| !it.starts_with('/') || it == "/")
        {
            return Err(fault("webhookPath", "must be a path such as /slack/events"));
        }
        Ok(())
    }
}

fn lists(ids: &[String], id: &str) -> bool {
    ids.iter().any(|it| it == EVERYBODY || is_same_id(it, id))
}

/// OpenClaw allows a prefix, as in `user:U123`.
fn is_same_id(written: &str, id: &str) -> bool {
    written
        .rsplit(':')
        .next()
        .is_some_and(|it| it.trim().eq_ignore_ascii_case(id))
}
