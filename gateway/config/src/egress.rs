//! The keys under `tools.egress`.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::checks::has_variable;
use crate::gateway::parse_network;
use crate::unset::is_unset;
use crate::{ConfigError, Secret};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EgressConfig {
    /// The hosts that confined commands may reach, and that `web_fetch` may reach although they are
    /// not public. Each is a name, `*.NAME`, an address or a range, and may end in `:PORT`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow: Vec<String>,
    /// Headers that the egress proxy adds to the requests of confined commands.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub credentials: Vec<EgressCredential>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EgressCredential {
    /// Requests to this URL and to paths below it are admitted, and get the headers.
    pub url: String,
    /// They replace the request's own headers of these names.
    pub headers: BTreeMap<String, Secret>,
    /// The tenants whose commands get them. `*` names everybody. Default: only `default`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub tenants: Option<Vec<String>>,
}

impl EgressCredential {
    pub fn parsed_url(&self) -> Option<Url> {
        Url::parse(&self.url).ok().filter(|url| {
            let has_more = url.query().or(url.fragment()).or(url.password()).is_some();
            let is_one_host = url.host_str().is_some_and(|it| !it.contains('*'));
            matches!(url.scheme(), "http" | "https")
                && is_one_host
                && url.username().is_empty()
                && !has_more
        })
    }

    /// The field that is wrong, and why.
    fn fault(&self) -> Option<(&str, &str)> {
        let is_token = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_header = |(name, value): (&String, &Secret)| {
            !name.is_empty()
                && name.chars().all(is_token)
                && !value.expose().trim().contains(char::is_control)
        };
        if !has_variable(&self.url) && self.parsed_url().is_none() {
            Some((
                "url",
                "must be an http:// or https:// URL of one host, with no user, query or fragment",
            ))
        } else if !self.headers.iter().all(is_header) {
            Some((
                "headers",
                "must have the names of headers, each with one line of text",
            ))
        } else {
            None
        }
    }
}

/// An entry of `tools.egress.allow`.
#[derive(Clone, Debug, PartialEq)]
pub struct EgressRule {
    pub hosts: EgressHosts,
    /// `None` for every port.
    pub port: Option<u16>,
}

/// Names are in lower-case ASCII, without a final dot.
#[derive(Clone, Debug, PartialEq)]
pub enum EgressHosts {
    Name(String),
    NamesBelow(String),
    Range(IpNet),
}

impl EgressConfig {
    pub fn rules(&self) -> Vec<EgressRule> {
        self.allow.iter().filter_map(|it| parse_rule(it)).collect()
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        for (index, credential) in self.credentials.iter().enumerate() {
            if let Some((field, why)) = credential.fault() {
                return Err(ConfigError::new(
                    &["tools", "egress", "credentials", &index.to_string(), field],
                    why,
                ));
            }
        }
        let is_wrong = |entry: &String| !has_variable(entry) && parse_rule(entry).is_none();
        match self.allow.iter().position(is_wrong) {
            Some(index) => Err(ConfigError::new(
                &["tools", "egress", "allow", &index.to_string()],
                "must be a host's name, *.NAME, an address or a range, with or without :PORT, and not a URL",
            )),
            None => Ok(()),
        }
    }
}

fn parse_rule(entry: &str) -> Option<EgressRule> {
    let entry = entry.trim();
    // An IPv6 address needs brackets before a port.
    let (hosts, port) = match entry.rsplit_once(':') {
        Some((hosts, port)) if hosts.ends_with(']') || !hosts.contains(':') => {
            (hosts, Some(port.parse::<NonZeroU16>().ok()?.get()))
        }
        _ => (entry, None),
    };
    let in_brackets = hosts.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let range = parse_network(in_brackets.unwrap_or(hosts));
    let hosts = match (range, hosts.strip_prefix("*.")) {
        (Some(range), _) => EgressHosts::Range(range),
        (None, Some(parent)) => EgressHosts::NamesBelow(parse_name(parent)?),
        (None, None) => EgressHosts::Name(parse_name(hosts)?),
    };
    Some(EgressRule { hosts, port })
}

fn parse_name(text: &str) -> Option<String> {
    let Ok(Host::Domain(name)) = Host::parse(text.strip_suffix('.').unwrap_or(text)) else {
        return None;
    };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let is_label = |label: &str| !label.is_empty() && label.chars().all(is_allowed);
    name.split('.').all(is_label).then_some(name)
}
