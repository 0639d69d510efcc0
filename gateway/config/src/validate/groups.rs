//! Checks of `gateway.auth.groups`. A group's models are checked when the list of models is built.

use std::collections::HashSet;

use super::auth::{require, scopes};
use crate::checks::has_variable;
use crate::tenants::EVERYBODY;
use crate::{AuthMode, Config, ConfigError, canonical_group};

pub(crate) fn validate(config: &Config) -> Result<(), ConfigError> {
    let auth = &config.gateway.auth;
    let is_behind_proxy = auth.mode() == AuthMode::TrustedProxy;
    let source = match auth.mode() {
        AuthMode::TrustedProxy => auth
            .trusted_proxy
            .as_ref()
            .and_then(|it| it.groups_header.as_ref()),
        AuthMode::Oidc => auth.oidc.as_ref().and_then(|it| it.groups_claim.as_ref()),
        _ => None,
    };
    let has_members = is_behind_proxy || auth.mode() == AuthMode::Oidc || auth.allow_tailscale;
    require(
        auth.groups.is_empty() || has_members,
        &["groups"],
        "hold only for the users of a proxy, an OIDC provider or Tailscale, and none of them is set up",
    )?;
    let mut agents = Vec::from_iter(config.agents.declared().iter().map(|it| it.id.to_owned()));
    if agents.is_empty() {
        agents.push(crate::MAIN_AGENT.to_owned());
    }
    let mut names = HashSet::new();
    for (name, group) in &auth.groups {
        let (key, canonical) = (["groups", name], canonical_group(name));
        require(
            name == EVERYBODY || source.is_some_and(|it| !it.trim().is_empty()),
            &key,
            "can have no members: set oidc.groupsClaim or trustedProxy.groupsHeader, whichever the mode uses",
        )?;
        require(!canonical.is_empty(), &key, "a group needs a name")?;
        require(
            !(is_behind_proxy && name.contains(',')),
            &key,
            "a proxy puts commas between groups, so a name cannot hold one",
        )?;
        require(
            names.insert(canonical),
            &key,
            "is listed twice: a leading / makes no difference",
        )?;
        scopes(
            group.scopes.as_deref().unwrap_or_default(),
            &["groups", name, "scopes"],
        )?;
        for id in group.agents.iter().flatten().map(|it| it.trim()) {
            let is_it = |agent: &String| agent.eq_ignore_ascii_case(id) || has_variable(agent);
            require(
                id == EVERYBODY || has_variable(id) || agents.iter().any(is_it),
                &["groups", name, "agents"],
                &format!(
                    "there is no agent {id:?}. The agents are {}",
                    agents.join(", ")
                ),
            )?;
        }
    }
    Ok(())
}
