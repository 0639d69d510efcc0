//! Checks that each tenant named in the settings is one that a user can be in.

use crate::checks::has_variable;
use crate::tenants::{DEFAULT_TENANT, EVERYBODY};
use crate::{AuthConfig, AuthMode, Config, ConfigError, canonical_user};

const MIN_SUGGESTION_SIMILARITY: f64 = 0.6;

pub(crate) fn validate(config: &Config) -> Result<(), ConfigError> {
    let tenants = Tenants(&config.gateway.auth);
    if tenants.depend_on_variables() {
        return Ok(());
    }
    for name in config.tenants.entries.keys() {
        let key = ["tenants", "entries"];
        if name == EVERYBODY {
            let message = "limits for everybody go under tenants.defaults, not under *";
            return Err(ConfigError::new(&key, message));
        }
        tenants.check(name, &[&key[..], &[name]].concat())?;
    }
    let mut lists = vec![(vec!["tools", "exec"], Some(&config.tools.exec.tenants))];
    for (name, host) in &config.tools.exec.hosts {
        lists.push((vec!["tools", "exec", "hosts", name], host.tenants.as_ref()));
    }
    for (name, _, server) in config.mcp.enabled() {
        lists.push((vec!["mcp", "servers", name], server.tenants.as_ref()));
    }
    let credentials = &config.tools.egress.credentials;
    let indexes = Vec::from_iter((0..credentials.len()).map(|it| it.to_string()));
    for (index, credential) in indexes.iter().zip(credentials) {
        lists.push((
            vec!["tools", "egress", "credentials", index],
            credential.tenants.as_ref(),
        ));
    }
    for (mut key, names) in lists {
        key.push("tenants");
        for name in names
            .into_iter()
            .flatten()
            .filter(|name| *name != EVERYBODY)
        {
            tenants.check(name, &key)?;
        }
    }
    Ok(())
}

/// The tenants that users can get under these authentication settings.
struct Tenants<'a>(&'a AuthConfig);

impl Tenants<'_> {
    fn check(&self, name: &str, key: &[&str]) -> Result<(), ConfigError> {
        if has_variable(name) || self.exists(name) {
            return Ok(());
        }
        let advice = match self.suggestion(name) {
            Some(tenant) => format!(" (did you mean {tenant:?}?)"),
            None => ": gateway.auth gives it to nobody".to_owned(),
        };
        Err(ConfigError::new(
            key,
            format!("no user can be in the tenant {name:?}{advice}"),
        ))
    }

    fn depend_on_variables(&self) -> bool {
        let allowed = self
            .0
            .trusted_proxy
            .iter()
            .flat_map(|proxy| &proxy.allow_users);
        self.named()
            .chain(allowed.map(String::as_str))
            .any(has_variable)
    }

    fn named(&self) -> impl Iterator<Item = &str> {
        let of_tokens = self.0.tokens.iter().map(|token| token.tenant());
        let of_users = self.0.identity_tenants.values().map(String::as_str);
        of_tokens.chain(of_users).chain([DEFAULT_TENANT])
    }

    /// The tenant prefixes of the enabled proxy, OIDC and Tailscale logins.
    fn sources(&self) -> Vec<&'static str> {
        let mode = self.0.mode();
        let sources = [
            (mode == AuthMode::TrustedProxy, "proxy"),
            (mode == AuthMode::Oidc, "oidc"),
            (
                self.0.allow_tailscale && mode != AuthMode::TrustedProxy,
                "tailscale",
            ),
        ];
        sources
            .into_iter()
            .filter_map(|(is_on, source)| is_on.then_some(source))
            .collect()
    }

    fn has_tenant_claim(&self) -> bool {
        let oidc = self
            .0
            .oidc
            .as_ref()
            .filter(|_| self.0.mode() == AuthMode::Oidc);
        oidc.is_some_and(|oidc| oidc.tenant_claim.is_some())
    }

    fn exists(&self, name: &str) -> bool {
        match name.split_once(':') {
            None => self.named().any(|tenant| tenant == name),
            Some(("oidc-tenant", value)) => self.has_tenant_claim() && !value.trim().is_empty(),
            Some((source, user)) => {
                self.sources().contains(&source)
                    && self.tenant_of(source, user).is_some_and(|it| it == name)
            }
        }
    }

    /// `None` for a user who is not let in.
    fn tenant_of(&self, source: &str, user: &str) -> Option<String> {
        let user = canonical_user(user);
        let proxy = self.0.trusted_proxy.as_ref().filter(|_| source == "proxy");
        let allowed = proxy.map_or(&[][..], |proxy| &proxy.allow_users);
        let is_allowed =
            allowed.is_empty() || allowed.iter().any(|name| canonical_user(name) == user);
        if user.is_empty() || user == EVERYBODY || !is_allowed {
            return None;
        }
        let listed = |wanted: &str| {
            let mut listed = self.0.identity_tenants.iter();
            listed
                .find_map(|(name, tenant)| (canonical_user(name) == wanted).then(|| tenant.clone()))
        };
        let by_claim =
            || (source == "oidc" && self.has_tenant_claim()).then(|| format!("oidc-tenant:{user}"));
        listed(&user)
            .or_else(by_claim)
            .or_else(|| listed(EVERYBODY))
            .or_else(|| Some(format!("{source}:{user}")))
    }

    /// The tenant of the token or user of that name, or the nearest configured one.
    fn suggestion(&self, name: &str) -> Option<String> {
        let user = name.split_once(':').map_or(name, |(_, user)| user).trim();
        let mut tokens = self.0.tokens.iter();
        let of_token = tokens.find(|token| token.name.eq_ignore_ascii_case(user));
        let of_user = || {
            self.sources()
                .into_iter()
                .find_map(|source| self.tenant_of(source, user))
        };
        let nearest = || {
            let lowered = user.to_lowercase();
            let similarity = |tenant: &str| {
                strsim::normalized_damerau_levenshtein(&lowered, &tenant.to_lowercase())
            };
            self.named()
                .filter(|tenant| similarity(tenant) >= MIN_SUGGESTION_SIMILARITY)
                .max_by(|a, b| similarity(a).total_cmp(&similarity(b)))
                .map(str::to_owned)
        };
        let of_token = of_token.map(|token| token.tenant().to_owned());
        // Two people's addresses are often alike, so a similar one is suggested last.
        match user.contains('@') {
            true => of_token.or_else(of_user).or_else(nearest),
            false => of_token.or_else(nearest).or_else(of_user),
        }
    }
}
