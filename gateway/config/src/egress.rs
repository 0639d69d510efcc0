//! The keys under `tools.egress`.

use std::num::NonZeroU16;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Host;

use crate::ConfigError;
use crate::checks::has_variable;
use crate::gateway::parse_network;
use crate::unset::is_unset;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EgressConfig {
    /// Hosts that `web_fetch` may reach although they are not public. Each is a name, `*.NAME`, an
    /// address or a range, and may end in `:PORT`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub allow: Vec<String>,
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
