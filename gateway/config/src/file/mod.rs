//! From a file to a [`Config`].

mod conform;
mod document;
mod ignored;
mod include;
mod openclaw;
mod openclaw_tools;
mod secrets;
mod slack;
mod tool_names;
#[cfg(test)]
mod tools_tests;
mod tree;
mod variables;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use conform::{Findings, conform};
use include::Sources;
use secrets::Secrets;
pub use variables::expand as expand_variables;
use variables::{Env, absolute_path};

use crate::{Agent, Config, ConfigError, EnvConfig};

const TOKEN_VARIABLE: &str = "OPENCLAW_GATEWAY_TOKEN";

/// A file's settings, and what in it was ignored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loaded {
    pub config: Config,
    /// One line each, starting with the key.
    pub warnings: Vec<String>,
    /// The files that were read: the settings' own, and those that hold secrets.
    pub files: Vec<PathBuf>,
    /// The file has no settings at all.
    pub is_empty: bool,
    /// The fault in `channels.slack` for which Slack is off. It stops a change of the settings, and not a first start.
    pub slack_fault: Option<ConfigError>,
}

/// Reads a YAML file, or a JSON5 file if its name ends in `.json` or `.json5`.
///
/// Whether each agent's model can be used is not checked here, since a flag may replace it.
pub fn load(path: &Path, env: &dyn Fn(&str) -> Option<String>) -> Result<Loaded, ConfigError> {
    let (sources, tree) = Sources::read(path, env)?;
    let is_empty = tree.is_null() || tree.as_object().is_some_and(Map::is_empty);
    let mut loaded = interpret(tree, &sources, env).map_err(|error| error.in_sources(&sources))?;
    loaded.is_empty = is_empty;
    if is_empty {
        let warning = format!(
            "{} is empty, so every setting has its default",
            path.display()
        );
        loaded.warnings.push(warning);
    }
    Ok(loaded)
}

/// A file's settings as they are written, with each `$include` replaced.
pub fn read_unchecked(path: &Path, env: Env) -> Result<Value, ConfigError> {
    Ok(Sources::read(path, env)?.1)
}

/// Reads settings as [`load`] would read them from a JSON file in the working directory, but opens
/// no file that they name.
pub fn from_json(
    tree: &Value,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Loaded, ConfigError> {
    if include::has_include(tree) {
        return Err(ConfigError::new(
            &["$include"],
            "works only in a config file",
        ));
    }
    interpret(tree.clone(), &Sources::default(), env)
}

fn interpret(mut tree: Value, sources: &Sources, process_env: Env) -> Result<Loaded, ConfigError> {
    if tree.is_null() {
        tree = Map::new().into();
    }
    let mut take = |name: &str| {
        tree.as_object_mut()?
            .remove(name)
            .filter(|it| !it.is_null())
    };
    let mut findings = Findings::default();
    let mut secrets = Secrets {
        section: take("secrets").unwrap_or_default(),
        config_file: sources.main_path(),
        env: process_env,
        files: sources.paths().into(),
    };
    let mut own_env = EnvConfig::default();
    if let Some(mut section) = take("env") {
        variables::gather_under_vars(&mut section);
        conform::<EnvConfig>(&mut section, &["env"], sources, &secrets, &mut findings)?;
        own_env = serde_json::from_value(section).unwrap_or_default();
    }
    let env: Env = &|name| own_env.get(name, process_env);
    secrets.env = env;

    let mut warnings = openclaw::adapt(&mut tree, env, &mut findings.ignored);
    let slack = slack::take(&mut tree, sources, &secrets, &mut findings, &mut warnings);
    let removed = openclaw_tools::Removed::from(&mut tree);
    for key in &removed.ignored {
        findings.ignored.add(key, "");
    }
    conform::<Config>(&mut tree, &[], sources, &secrets, &mut findings)?;
    let mut config: Config = serde_path_to_error::deserialize(tree).map_err(|error| {
        let spell = |part: &Segment| match part {
            Segment::Seq { index } => index.to_string(),
            named => named.to_string(),
        };
        let key: Vec<String> = error.path().iter().map(spell).collect();
        ConfigError::new(&key, error.inner().to_string())
    })?;
    config.env = own_env.clone();
    let slack_fault = slack.as_ref().err().cloned();
    config.channels.slack = slack.unwrap_or_default();
    let auth = &mut config.gateway.auth;
    if auth.token.is_none() && auth.password.is_none() && own_env.vars.contains_key(TOKEN_VARIABLE)
    {
        auth.token = env(TOKEN_VARIABLE).map(Into::into);
    }
    for (index, fault) in findings.missing_tokens {
        if let Some(index) = index {
            config.gateway.auth.tokens[index].is_missing = true;
        }
        warnings.push(format!("{fault}, so this token does not work"));
    }
    config.models.unread_model_key = findings.ignored.model_key.take();
    warnings.extend(disable_unavailable(&mut config, findings.unavailable)?);
    warnings.extend(findings.ignored.warnings());
    config.validate_keys()?;
    let file = sources.main_path().unwrap_or(Path::new("./settings.json"));
    for settings in config.agents.settings_mut() {
        let written = settings
            .workspace
            .take()
            .filter(|path| !path.as_os_str().is_empty());
        settings.workspace = written
            .map(|path| absolute_path(&path, file, env))
            .transpose()?;
        let sandbox = &mut settings.sandbox;
        for path in sandbox
            .read_paths
            .iter_mut()
            .chain(&mut sandbox.write_paths)
            .flatten()
        {
            *path = absolute_path(path, file, env)?;
        }
    }
    let hosts = config.tools.exec.hosts.values_mut();
    let servers = config.mcp.servers.values_mut();
    let keys = hosts.map(|host| &mut host.identity_file);
    for path in keys.chain(servers.filter_map(|server| server.cwd.as_mut())) {
        *path = absolute_path(path, file, env)?;
    }
    for server in config
        .mcp
        .servers
        .values_mut()
        .filter(|it| it.cwd.is_none())
    {
        if let Some(command) = server.command.as_mut().filter(|it| it.contains('/')) {
            *command = absolute_path(command.as_ref(), file, env)?
                .display()
                .to_string();
        }
    }
    warnings.extend(config.mcp.warnings());
    warnings.extend(removed.check(&config)?);
    warnings.extend(tool_names::warnings(&config));
    let zone = config.agents.defaults.user_timezone.as_deref();
    if let Some(zone) = zone.filter(|it| jiff::tz::TimeZone::get(it.trim()).is_err()) {
        warnings.push(format!("agents.defaults.userTimezone: {zone:?} is no time zone such as Europe/Berlin, so UTC is used"));
    }
    Ok(Loaded {
        config,
        warnings,
        files: secrets.files.into_inner(),
        is_empty: false,
        slack_fault,
    })
}

/// Turns off the providers that lack a variable or a secret. It is an error if an agent may start
/// with one of them.
fn disable_unavailable(
    config: &mut Config,
    unavailable: Vec<(String, ConfigError)>,
) -> Result<Vec<String>, ConfigError> {
    let mut warnings = Vec::new();
    for (name, fault) in unavailable {
        let may_need_it = |agent: &Agent| match &agent.model {
            Some(model) => config.models.resolve(model).is_ok_and(|(it, _)| it == name),
            None => true,
        };
        if config.agents().iter().any(may_need_it) {
            return Err(fault);
        }
        warnings.push(format!("{fault}, so the provider is not used"));
        if let Some(provider) = config.models.providers.get_mut(&name) {
            provider.unavailable = Some(fault.to_string());
        }
    }
    Ok(warnings)
}
