//! The environment of the gateway's container, against which `spec.config` is checked.

use std::collections::BTreeMap;

use claw_config::{Config, ConfigError};
use serde_json::Value;

use crate::object::{Kind, Objects};
use crate::references::{Reference, contents, entry_text};
use crate::resource::Spec;

const MODEL_VARIABLES: [&str; 2] = ["CLAW_MODEL", "CLAW_MODEL_API_KEY"];

/// The variables that the gateway's container will have.
pub struct Environment(BTreeMap<String, Variable>);

/// The values that come from Secrets and ConfigMaps. Pods read the operator's copy of them.
#[derive(Default)]
pub struct Copied {
    /// These go into the config file, and so can change while a pod runs.
    pub for_settings: BTreeMap<String, String>,
    pub for_process: BTreeMap<String, String>,
}

enum Variable {
    /// Written in the spec.
    Literal(String),
    Plain(String),
    Secret(String),
    /// The variable will be set, but its value is known only when the container starts.
    Unknown,
}

/// Whether the program, a library of it or the kubelet takes the variable from the process's environment.
pub fn is_read_by_process(name: &str, spec: &Spec) -> bool {
    const NAMES: &str = "CLAW_CONTEXT_WINDOW CLAW_ENCRYPTION_KEY CLAW_LOG CLAW_LOG_FORMAT CLAW_MODEL CLAW_MODEL_URL HOME LANG PATH TMPDIR TZ";
    const STARTS: &str = "CLAW_NATS_ CLAW_SANDBOX_ GLIBC_ LD_ MALLOC_ OTEL_ RUST_ SSL_ TOKIO_";
    let mut written = spec.env.iter().filter_map(|it| it.value.as_ref());
    NAMES.split(' ').any(|it| it == name)
        || STARTS.split(' ').any(|it| name.starts_with(it))
        || (name.starts_with("PG") && !name.contains('_'))
        || name.to_uppercase().ends_with("_PROXY")
        || written.any(|value| value.contains(&format!("$({name})")))
}

impl Environment {
    pub fn copied(&self, spec: &Spec) -> Copied {
        let mut copied = Copied::default();
        for (name, variable) in &self.0 {
            if let Variable::Plain(value) | Variable::Secret(value) = variable {
                match is_read_by_process(name, spec) {
                    true => copied.for_process.insert(name.clone(), value.clone()),
                    false => copied.for_settings.insert(name.clone(), value.clone()),
                };
            }
        }
        copied
    }

    pub fn of(spec: &Spec, live: &Objects) -> Self {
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
                }) => match entry_text(live, &object, &entries[0]) {
                    Some(value) => from(object.kind, value),
                    None => continue,
                },
                None if variable.value_from.is_some() || written.contains("$(") => {
                    Variable::Unknown
                }
                None => Variable::Literal(written),
            };
            variables.insert(variable.name.clone(), value);
        }
        Self(variables)
    }

    /// Records that the operator will set `name`, unless the spec already does.
    pub fn assume_set(&mut self, name: &str) {
        self.0.entry(name.into()).or_insert(Variable::Unknown);
    }

    pub fn get(&self, name: &str) -> Option<String> {
        match self.0.get(name)? {
            Variable::Literal(value) | Variable::Plain(value) | Variable::Secret(value) => {
                Some(value.clone())
            }
            // Validation accepts any value that still has the form `${NAME}`.
            Variable::Unknown => Some(format!("${{{name}}}")),
        }
    }

    /// Loads and validates a configuration file, as the gateway will at its start.
    pub fn load_config(&self, file: &Value) -> Result<Config, String> {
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

    /// Replaces secret values with their names, because more people can read a status than a Secret.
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
