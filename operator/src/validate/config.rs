//! `spec.config`, checked as the gateway will read it and completed from the rest of the spec.

use std::collections::BTreeMap;

use claw_config::{AuthMode, LimitsConfig, SETTINGS_ID_VARIABLE};
use claw_protocol::DEFAULT_PORT;
use serde_json::{Value, json};

use super::environment::{Copied, Environment};
use crate::object::{Objects, digest};
use crate::problem::Problem;
use crate::resource::Spec;

pub const METRICS_PORT: u16 = 9464;
pub const ENCRYPTION_KEY_VARIABLE: &str = "CLAW_ENCRYPTION_KEY";
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
const TOKEN_VARIABLES: [&str; 2] = ["CLAW_TOKEN", "OPENCLAW_GATEWAY_TOKEN"];

pub struct ResolvedConfig {
    pub file: Value,
    pub port: u16,
    pub limits: LimitsConfig,
    /// Whether the operator has to supply a token.
    pub needs_token: bool,
    pub needs_encryption_key: bool,
    pub variables: Copied,
    /// The settings that a pod reads only at its start.
    pub read_at_start: Value,
    /// The names of the tokens whose variable is gone or blank.
    pub missing_tokens: Vec<String>,
}

pub fn resolve(
    spec: &Spec,
    workspace: Option<String>,
    live: &Objects,
) -> Result<ResolvedConfig, Problem> {
    let invalid = |why: &str| Problem::new("InvalidConfig", format!("spec.config: {why}"));
    let mut environment = Environment::of(spec, live);
    let mut file = match &spec.config {
        Value::Null => json!({}),
        written => written.clone(),
    };
    if let Some(origin) = route_origin(spec) {
        set_default_origin(&mut file, origin);
    }
    let token_variables = TOKEN_VARIABLES.map(|name| (name, environment.get(name)));
    environment.assume_set("CLAW_TOKEN");
    let config = environment
        .load_config(&file)
        .map_err(|why| invalid(&why))?;

    let port = config.gateway.port.unwrap_or(DEFAULT_PORT);
    if port < FIRST_UNPRIVILEGED_PORT || port == METRICS_PORT {
        return Err(invalid(&format!(
            "gateway.port: must be {FIRST_UNPRIVILEGED_PORT} or more, and not the metrics port, {METRICS_PORT}"
        )));
    }
    let auth = &config.gateway.auth;
    let has_own_credential = auth.token.is_some() || auth.mode() != AuthMode::Token;
    if spec.token_from.is_some() && auth.mode.is_some_and(|mode| mode != AuthMode::Token) {
        return Err(invalid(
            "gateway.auth.mode: only the mode token uses spec.tokenFrom, so remove that",
        ));
    }
    if spec.token_from.is_some() && auth.token.is_some() {
        return Err(invalid("gateway.auth.token: remove it, or spec.tokenFrom"));
    }

    if spec.token_from.is_none() {
        let written = auth.token.as_ref().map(|token| token.expose().trim());
        for (name, value) in &token_variables {
            let differs = value
                .as_deref()
                .map(str::trim)
                .is_some_and(|it| !it.is_empty() && Some(it) != written);
            if differs && auth.mode() == AuthMode::Token {
                let why = format!(
                    "spec.envFrom sets {name}: name that key in spec.tokenFrom, or remove it"
                );
                return Err(Problem::new("InvalidConfig", why));
            }
        }
        if has_own_credential {
            // The operator will not set CLAW_TOKEN, so the file must also load without it.
            Environment::of(spec, live)
                .load_config(&file)
                .map_err(|why| invalid(&why))?;
        }
    }

    let origins = &mut file["gateway"]["controlUi"]["allowedOrigins"];
    let mut allowed = origins.as_array().cloned().unwrap_or_default();
    allowed.extend(route_origins(spec).map(Value::from));
    *origins = allowed.into();
    if let Some(path) = workspace {
        file["agents"]["defaults"]["workspace"] = path.into();
    }
    Ok(ResolvedConfig {
        file,
        port,
        limits: config.gateway.limits.clone(),
        needs_token: spec.token_from.is_none() && !has_own_credential,
        needs_encryption_key: environment.get(ENCRYPTION_KEY_VARIABLE).is_none(),
        variables: environment.copied(spec),
        read_at_start: json!(config.read_at_start()),
        missing_tokens: Vec::from_iter(
            auth.tokens
                .iter()
                .filter(|it| it.is_missing)
                .map(|it| it.name.clone()),
        ),
    })
}

/// Writes the variables into the file, with an id that changes with it and with `more`.
pub fn add_variables(
    file: &mut Value,
    mut variables: BTreeMap<String, String>,
    token: Option<String>,
    more: &Value,
) {
    if let Some(token) = token {
        variables.remove(TOKEN_VARIABLES[1]);
        variables.insert(TOKEN_VARIABLES[0].to_owned(), token);
    }
    let own = &mut file["env"]["vars"];
    for (name, value) in variables {
        if own[&name].is_null() || !value.trim().is_empty() {
            own[name] = value.replace("${", "$${").into();
        }
    }
    file["env"]["vars"][SETTINGS_ID_VARIABLE] = digest(&json!([file, more])).into();
}

/// It runs before the file is checked, so the file may have any shape.
fn set_default_origin(file: &mut Value, origin: String) {
    let gateway = file
        .as_object_mut()
        .map(|it| it.entry("gateway").or_insert(json!({})));
    if let Some(gateway) = gateway.and_then(Value::as_object_mut) {
        gateway.entry("publicOrigin").or_insert(origin.into());
    }
}

fn route_origin(spec: &Spec) -> Option<String> {
    let (host, tls) = routes(spec).next()?;
    Some(format!("{}://{host}", if tls { "https" } else { "http" }))
}

/// Each host, and whether it is served over TLS.
fn routes(spec: &Spec) -> impl Iterator<Item = (&String, bool)> {
    let ingress = spec.ingress.iter().map(|to| (&to.host.0, to.tls.is_some()));
    ingress.chain(spec.http_route.iter().map(|to| (&to.host.0, to.tls)))
}

/// `https://` is always allowed, because a default certificate or a load balancer may add TLS.
fn route_origins(spec: &Spec) -> impl Iterator<Item = String> {
    routes(spec).flat_map(|(host, tls)| {
        let plain = (!tls).then(|| format!("http://{host}"));
        [format!("https://{host}")].into_iter().chain(plain)
    })
}
