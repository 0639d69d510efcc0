//! `spec.config`, checked as the gateway will read it and completed from the rest of the spec.

use std::collections::BTreeMap;

use claw_config::{AuthMode, Config, ConfigError};
use claw_protocol::DEFAULT_PORT;
use serde_json::{Value, json};

use super::text;
use crate::object::{Kind, Objects};
use crate::problem::Problem;
use crate::references::{Reference, contents};
use crate::resource::Spec;

pub const METRICS_PORT: u16 = 9464;
pub const WORKSPACE_PATH: &str = "/workspace";
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
const TOKEN_VARIABLES: [&str; 2] = ["CLAW_TOKEN", "OPENCLAW_GATEWAY_TOKEN"];
const MODEL_VARIABLES: [&str; 2] = ["CLAW_MODEL", "CLAW_MODEL_API_KEY"];

pub struct Settled {
    pub file: Value,
    pub port: u16,
    /// Whether the operator has to supply a token.
    pub needs_token: bool,
}

pub fn settle(spec: &Spec, live: &Objects) -> Result<Settled, Problem> {
    let invalid = |why: &str| Problem::new("InvalidConfig", format!("spec.config: {why}"));
    let mut environment = Environment::of(spec, live);
    let mut file = match &spec.config {
        Value::Null => json!({}),
        written => written.clone(),
    };
    let own_tokens = TOKEN_VARIABLES.map(|name| (name, environment.get(name)));
    environment
        .0
        .entry("CLAW_TOKEN".into())
        .or_insert(Variable::Unknown);
    let config = environment.read(&file).map_err(|why| invalid(&why))?;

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
        for (name, value) in &own_tokens {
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
            // Then the operator sets no CLAW_TOKEN for the file to use.
            Environment::of(spec, live)
                .read(&file)
                .map_err(|why| invalid(&why))?;
        }
    }

    let origins = &mut file["gateway"]["controlUi"]["allowedOrigins"];
    let mut allowed = origins.as_array().cloned().unwrap_or_default();
    allowed.extend(route_origins(spec).map(Value::from));
    *origins = allowed.into();
    if spec.workspace.is_some() {
        file["agents"]["defaults"]["workspace"] = WORKSPACE_PATH.into();
    }
    Ok(Settled {
        file,
        port,
        needs_token: spec.token_from.is_none() && !has_own_credential,
    })
}

/// A host without TLS of its own may still get it from a default certificate or a load balancer.
fn route_origins(spec: &Spec) -> impl Iterator<Item = String> {
    let ingress = spec.ingress.iter().map(|to| (&to.host.0, to.tls.is_some()));
    let route = spec.http_route.iter().map(|to| (&to.host.0, to.tls));
    ingress.chain(route).flat_map(|(host, tls)| {
        let plain = (!tls).then(|| format!("http://{host}"));
        [format!("https://{host}")].into_iter().chain(plain)
    })
}

/// The variables that the gateway's container will have.
struct Environment(BTreeMap<String, Variable>);

enum Variable {
    Plain(String),
    Secret(String),
    /// Set by the kubelet.
    Unknown,
}

impl Environment {
    fn of(spec: &Spec, live: &Objects) -> Self {
        let from = |kind, value| match kind {
            Kind::Secret => Variable::Secret(value),
            _ => Variable::Plain(value),
        };
        let always = ["HOME", "HOSTNAME", "PATH"];
        let mut variables = BTreeMap::from(always.map(|name| (name.into(), Variable::Unknown)));
        for source in &spec.env_from {
            let Some(Reference { object, .. }) = Reference::of_env_from("", source) else {
                continue;
            };
            let prefix = source.prefix.as_deref().unwrap_or_default();
            let entries = live.get(&object).map(|found| contents(object.kind, found));
            for (name, bytes) in entries.into_iter().flatten() {
                let value = String::from_utf8_lossy(&bytes).into_owned();
                variables.insert(format!("{prefix}{name}"), from(object.kind, value));
            }
        }
        for variable in &spec.env {
            let written = variable.value.clone().unwrap_or_default();
            let value = match Reference::of_env("", variable) {
                Some(Reference {
                    object, entries, ..
                }) => match text(live, &object, &entries[0]) {
                    Some(value) => from(object.kind, value),
                    None => continue,
                },
                None if variable.value_from.is_some() || written.contains("$(") => {
                    Variable::Unknown
                }
                None => Variable::Plain(written),
            };
            variables.insert(variable.name.clone(), value);
        }
        Self(variables)
    }

    fn get(&self, name: &str) -> Option<String> {
        match self.0.get(name)? {
            Variable::Plain(value) | Variable::Secret(value) => Some(value.clone()),
            // The checks let a value pass that still holds a variable.
            Variable::Unknown => Some(format!("${{{name}}}")),
        }
    }

    fn read(&self, file: &Value) -> Result<Config, String> {
        let checked = claw_config::from_json(file, &|name| self.get(name))
            .and_then(|loaded| loaded.config.validate().map(|()| loaded.config))
            .and_then(|config| self.check_model_keys(&config).map(|()| config));
        checked.map_err(|error| self.redact(error.to_string()))
    }

    /// A gateway does not start without the key of an agent's hosted model.
    fn check_model_keys(&self, config: &Config) -> Result<(), ConfigError> {
        if MODEL_VARIABLES
            .iter()
            .any(|name| self.0.contains_key(*name))
        {
            return Ok(());
        }
        for agent in config.agents() {
            if let Some(Ok((name, _))) = agent.model.as_ref().map(|it| config.models.resolve(it)) {
                let mut provider = config
                    .models
                    .providers
                    .get(name)
                    .cloned()
                    .unwrap_or_default();
                let completed =
                    provider.complete(name, &|name| config.env.get(name, &|name| self.get(name)));
                completed.map_err(|why| ConfigError::new(&agent.model_key, why))?;
            }
        }
        Ok(())
    }

    /// A message may quote a value, and more people can read a status than a Secret.
    fn redact(&self, mut message: String) -> String {
        for (name, variable) in &self.0 {
            if let Variable::Secret(value) = variable
                && !value.trim().is_empty()
            {
                let value = value.trim();
                for spelling in [value.to_owned(), value.escape_debug().to_string()] {
                    message = message.replace(&spelling, &format!("${{{name}}}"));
                }
            }
        }
        message
    }
}
