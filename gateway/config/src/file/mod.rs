//! From a file to a [`Config`].

mod conform;
mod document;
mod openclaw;
mod openclaw_tools;
mod tool_names;
#[cfg(test)]
mod tools_tests;
mod variables;

use std::path::{Path, PathBuf};

use serde_json::Value;
use serde_path_to_error::Segment;

use crate::{Config, ConfigError};
pub(crate) use document::Document;

type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A file's settings, and what in it was ignored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loaded {
    pub config: Config,
    /// One line each, starting with the key.
    pub warnings: Vec<String>,
}

/// Reads a YAML file, or a JSON5 file if its name ends in `.json` or `.json5`.
///
/// Whether each agent's model can be used is not checked here, since a flag may replace it.
pub fn load(path: &Path, env: &dyn Fn(&str) -> Option<String>) -> Result<Loaded, ConfigError> {
    let document = Document::read(path)?;
    let tree = document.parse()?;
    interpret(tree, &document, env).map_err(|error| error.in_document(&document))
}

/// Reads settings as [`load`] would read them from a JSON file in the working directory.
pub fn from_json(
    tree: &Value,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<Loaded, ConfigError> {
    interpret(tree.clone(), &Document::unwritten(), env)
}

fn interpret(mut tree: Value, document: &Document, env: Env) -> Result<Loaded, ConfigError> {
    let mut warnings = openclaw::adapt(&mut tree, env);
    let removed = openclaw_tools::Removed::from(&mut tree);
    warnings.extend(conform::conform(&mut tree, document, env)?);
    let mut config: Config = serde_path_to_error::deserialize(tree).map_err(|error| {
        let spell = |part: &Segment| match part {
            Segment::Seq { index } => index.to_string(),
            named => named.to_string(),
        };
        let key: Vec<String> = error.path().iter().map(spell).collect();
        ConfigError::new(&key, error.inner().to_string())
    })?;
    config.validate_keys()?;
    for settings in config.agents.settings_mut() {
        let written = settings
            .workspace
            .take()
            .filter(|path| !path.as_os_str().is_empty());
        settings.workspace = written
            .map(|path| anchor(&path, document.path, env))
            .transpose()?;
    }
    let hosts = config.tools.exec.hosts.values_mut();
    let servers = config.mcp.servers.values_mut();
    let keys = hosts.map(|host| &mut host.identity_file);
    for path in keys.chain(servers.filter_map(|server| server.cwd.as_mut())) {
        *path = anchor(path, document.path, env)?;
    }
    for server in config
        .mcp
        .servers
        .values_mut()
        .filter(|it| it.cwd.is_none())
    {
        if let Some(command) = server.command.as_mut().filter(|it| it.contains('/')) {
            *command = anchor(command.as_ref(), document.path, env)?
                .display()
                .to_string();
        }
    }
    warnings.extend(config.mcp.warnings());
    warnings.extend(removed.check(&config)?);
    warnings.extend(tool_names::warnings(&config));
    Ok(Loaded { config, warnings })
}

/// Makes a path independent of the working directory.
fn anchor(path: &Path, file: &Path, env: Env) -> Result<PathBuf, ConfigError> {
    let fault = |why: String| ConfigError::of_file(file, None, format!("the path {path:?}: {why}"));
    let joined = match path.strip_prefix("~") {
        Ok(rest) => {
            let home = env("HOME").map(PathBuf::from).or_else(std::env::home_dir);
            home.ok_or_else(|| fault("HOME is not set".to_owned()))?
                .join(rest)
        }
        Err(_) => file.with_file_name("").join(path),
    };
    std::path::absolute(joined).map_err(|error| fault(error.to_string()))
}
