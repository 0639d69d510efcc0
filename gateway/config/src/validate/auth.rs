//! Checks of who may connect.

use std::collections::{HashMap, HashSet};

use crate::checks::{MAX_NAME_CHARS, has_variable};
use crate::gateway::parse_network;
use crate::{
    AuthConfig, AuthMode, ConfigError, GatewayConfig, SHARED_SECRET_NAME, Secret, canonical_user,
    is_protected_url,
};

const SCOPES: [&str; 3] = ["operator.read", "operator.write", "operator.admin"];
/// OpenClaw's other scopes, which are accepted but grant nothing here.
const FOREIGN_SCOPES: [&str; 7] = [
    "operator.approvals",
    "operator.pairing",
    "operator.questions",
    "operator.sessions.read",
    "operator.sessions.write",
    "operator.talk",
    "operator.talk.secrets",
];

type Checked = Result<(), ConfigError>;

pub(crate) fn validate(gateway: &GatewayConfig) -> Checked {
    shared_secrets(&gateway.auth)?;
    named_tokens(&gateway.auth)?;
    identities(&gateway.auth)?;
    proxies(gateway)?;
    origins(gateway)?;
    public_origin(gateway)?;
    oidc(&gateway.auth)?;
    sign_in(gateway)
}

/// A browser sends a proxy or Tailscale login automatically, whichever page opens the connection.
fn origins(gateway: &GatewayConfig) -> Checked {
    let has_ambient_login =
        gateway.auth.mode() == AuthMode::TrustedProxy || gateway.auth.allow_tailscale;
    let origins = &gateway.control_ui.allowed_origins;
    if has_ambient_login && origins.iter().any(|origin| origin.trim() == "*") {
        return Err(ConfigError::new(
            &["gateway", "controlUi", "allowedOrigins"],
            "beside a proxy login or Tailscale, * would let any site act as its visitor: list the origins instead",
        ));
    }
    Ok(())
}

fn public_origin(gateway: &GatewayConfig) -> Checked {
    match &gateway.public_origin {
        Some(text) if gateway.public_origin().is_none() && !has_variable(text) => {
            Err(ConfigError::new(
                &["gateway", "publicOrigin"],
                "must be an address with no path, such as https://chat.example.com",
            ))
        }
        _ => Ok(()),
    }
}

pub(super) fn require(holds: bool, key: &[&str], message: &str) -> Checked {
    if holds {
        return Ok(());
    }
    let key = [&["gateway", "auth"], key].concat();
    Err(ConfigError::new(&key, message))
}

fn not_blank(text: &str, key: &[&str]) -> Checked {
    require(!text.trim().is_empty(), key, "must not be empty")
}

/// Colons are not allowed, so that a name cannot equal the tenant of a proxy, Tailscale or OIDC
/// user.
fn name(text: &str, key: &[&str]) -> Checked {
    let is_name_char = |c: char| c.is_ascii_alphanumeric() || "._@-".contains(c);
    let is_name = (1..=MAX_NAME_CHARS).contains(&text.len()) && text.chars().all(is_name_char);
    let message = format!("must be 1 to {MAX_NAME_CHARS} letters, digits, or any of . _ @ -");
    require(is_name || has_variable(text), key, &message)
}

pub(super) fn scopes(names: &[String], key: &[&str]) -> Checked {
    let is_known = |name: &String| {
        SCOPES.contains(&&**name) || FOREIGN_SCOPES.contains(&&**name) || has_variable(name)
    };
    let message = format!("each must be one of {}", SCOPES.join(", "));
    require(names.iter().all(is_known), key, &message)
}

fn shared_secrets(auth: &AuthConfig) -> Checked {
    for (key, secret) in [("token", &auth.token), ("password", &auth.password)] {
        if let Some(secret) = secret {
            not_blank(secret.expose(), &[key])?;
        }
    }
    require(
        auth.mode.is_some() || auth.token.is_none() || auth.password.is_none(),
        &["mode"],
        "must be set to token or password when both are given",
    )?;
    require(
        auth.mode() != AuthMode::Password || auth.password.is_some(),
        &["password"],
        "must be set when mode is password",
    )
}

fn named_tokens(auth: &AuthConfig) -> Checked {
    let shared = auth.token.iter().chain(&auth.password).map(Secret::expose);
    let mut secrets: HashSet<_> = shared.map(str::trim).collect();
    let mut tenants = HashMap::new();
    for (index, token) in auth.tokens.iter().enumerate() {
        let index = index.to_string();
        let key = |field| ["tokens", &index, field];
        name(&token.name, &key("name"))?;
        require(
            token.name != SHARED_SECRET_NAME,
            &key("name"),
            "is kept for the shared token",
        )?;
        name(token.tenant(), &key("tenant"))?;
        require(
            *tenants.entry(&token.name).or_insert(token.tenant()) == token.tenant(),
            &key("tenant"),
            "must be the same for all tokens of one name",
        )?;
        if !token.is_missing {
            not_blank(token.token.expose(), &key("token"))?;
        }
        require(
            token.is_missing || secrets.insert(token.token.expose().trim()),
            &key("token"),
            "must differ from every other token and from the password",
        )?;
        scopes(token.scopes.as_deref().unwrap_or_default(), &key("scopes"))?;
    }
    Ok(())
}

fn identities(auth: &AuthConfig) -> Checked {
    const TWICE: &str = "is listed twice: an email address counts in any letter case";
    let mut users = HashSet::new();
    for (user, names) in &auth.identity_scopes {
        let key = ["identityScopes", user];
        require(users.insert(canonical_user(user)), &key, TWICE)?;
        scopes(names, &key)?;
    }
    users.clear();
    for (user, tenant) in &auth.identity_tenants {
        let key = ["identityTenants", user];
        require(users.insert(canonical_user(user)), &key, TWICE)?;
        name(tenant, &key)?;
    }
    Ok(())
}

fn proxies(gateway: &GatewayConfig) -> Checked {
    let fault = |message| Err(ConfigError::new(&["gateway", "trustedProxies"], message));
    let is_bad = |entry: &String| parse_network(entry).is_none() && !has_variable(entry);
    if gateway.trusted_proxies.iter().any(is_bad) {
        return fault("each must be an IP address, or a range such as 10.0.0.0/8");
    }
    if gateway.auth.mode() != AuthMode::TrustedProxy {
        return Ok(());
    }
    if gateway.trusted_proxies.is_empty() {
        return fault("must list the proxy's addresses when gateway.auth.mode is trusted-proxy");
    }
    let Some(proxy) = &gateway.auth.trusted_proxy else {
        let key = ["trustedProxy", "userHeader"];
        return require(false, &key, "must be set when mode is trusted-proxy");
    };
    let required = proxy.required_headers.iter();
    let headers = required.map(|header| ("requiredHeaders", header));
    let headers = headers.chain(proxy.groups_header.iter().map(|it| ("groupsHeader", it)));
    for (key, header) in headers.chain([("userHeader", &proxy.user_header)]) {
        let is_header_char = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let is_header = !header.is_empty() && header.chars().all(is_header_char);
        require(
            is_header || has_variable(header),
            &["trustedProxy", key],
            "must hold a header's name, such as x-forwarded-user",
        )?;
    }
    Ok(())
}

fn oidc(auth: &AuthConfig) -> Checked {
    let is_chosen = auth.mode() == AuthMode::Oidc;
    let Some(oidc) = &auth.oidc else {
        return require(!is_chosen, &["oidc"], "must be set when mode is oidc");
    };
    require(
        auth.mode.is_some(),
        &["mode"],
        "must be set when oidc is given",
    )?;
    require(
        is_protected_url(&oidc.issuer) || has_variable(&oidc.issuer),
        &["oidc", "issuer"],
        "must be a URL that starts with https://, or with http:// on loopback",
    )?;
    require(
        oidc.audience.is_some() || oidc.client_id.is_some(),
        &["oidc"],
        "needs clientId for signing in, or audience for clients that bring a JWT",
    )?;
    let texts = [
        ("audience", oidc.audience.as_deref()),
        ("clientId", oidc.client_id.as_deref()),
        (
            "clientSecret",
            oidc.client_secret.as_ref().map(Secret::expose),
        ),
    ];
    (texts.into_iter())
        .try_for_each(|(key, text)| text.map_or(Ok(()), |it| not_blank(it, &["oidc", key])))
}

fn sign_in(gateway: &GatewayConfig) -> Checked {
    const OWN_PARAMS: &str = "client_id code_challenge code_challenge_method nonce redirect_uri \
        response_mode response_type scope state";
    let Some(oidc) = &gateway.auth.oidc else {
        return Ok(());
    };
    require(
        oidc.client_id.is_some() || oidc.client_secret.is_none(),
        &["oidc", "clientId"],
        "must be set when clientSecret is",
    )?;
    for name in oidc.authorization_params.keys() {
        require(
            OWN_PARAMS.split(' ').all(|own| own != name),
            &["oidc", "authorizationParams", name],
            "is set by the gateway",
        )?;
    }
    let is_usable = |origin: &str| is_protected_url(origin) || has_variable(origin);
    if oidc.client_id.is_some() && !gateway.public_origin.as_deref().is_some_and(is_usable) {
        return Err(ConfigError::new(
            &["gateway", "publicOrigin"],
            "must be the gateway's https:// address, or an http:// one on loopback, when oidc.clientId is set",
        ));
    }
    Ok(())
}
