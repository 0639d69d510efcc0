//! Finds OpenClaw's agents, and where each has its workspace.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use claw_config::{MAIN_AGENT, expand_variables, read_unchecked};
use serde_json::Value;

const CONFIG: &str = "openclaw.json";
const USUAL_STATE: &str = ".openclaw";

pub struct Agent {
    pub id: String,
    /// It may not exist.
    pub workspace: PathBuf,
    /// Whether the config names that folder, or one above it.
    pub is_configured: bool,
}

pub fn is_state_folder(path: &Path) -> bool {
    path.join(CONFIG).is_file() || path.join("agents").is_dir()
}

/// `state` is absolute. Nothing else in the config is checked, so its secrets need not be at hand.
pub fn agents_of(state: &Path) -> anyhow::Result<Vec<Agent>> {
    let file = state.join(CONFIG);
    let config = match file.exists() {
        true => read_unchecked(&file, &|name| std::env::var(name).ok())?,
        false => Value::Null,
    };
    let folder_in = |settings: &Value| {
        let written = settings["workspace"].as_str().map(str::trim);
        let written = written.filter(|it| !it.is_empty());
        written.map(|it| resolve(state, it)).transpose()
    };
    let shared = folder_in(&config["agents"]["defaults"])?.or(folder_in(&config["agent"])?);
    let mut declared = declared(&config["agents"]);
    let declared_count = declared.len();
    // The config may be missing from a copy, or no longer have an agent.
    for entry in state
        .join("agents")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
    {
        let id = entry.file_name().to_string_lossy().to_lowercase();
        if declared.iter().all(|(known, _)| *known != id) {
            declared.push((id, &Value::Null));
        }
    }
    let mut agents = Vec::new();
    for (index, (id, entry)) in declared.into_iter().enumerate() {
        let own = folder_in(entry)?;
        let is_configured = own.is_some() || shared.is_some();
        let workspace = own.unwrap_or_else(|| match (&shared, index) {
            (Some(shared), 0) => shared.clone(),
            (None, 0) => default_workspace(state),
            (Some(shared), _) if shared.join(&id).is_dir() => shared.join(&id),
            _ => state.join(format!("workspace-{id}")),
        });
        if index < declared_count || workspace.is_dir() {
            agents.push(Agent {
                id,
                workspace,
                is_configured,
            });
        }
    }
    Ok(agents)
}

/// Each agent's id and entry, the default agent first.
fn declared(agents: &Value) -> Vec<(String, &Value)> {
    let listed = agents["list"].as_array().into_iter().flatten();
    let listed = listed.filter_map(|entry| Some((entry["id"].as_str()?, entry)));
    let named = agents["entries"].as_object().into_iter().flatten();
    let all = listed.chain(named.map(|(id, entry)| (id.as_str(), entry)));
    let mut all = Vec::from_iter(all.map(|(id, entry)| (id.trim().to_lowercase(), entry)));
    let is_main = |id: &str| agents["list"].is_null() && id == MAIN_AGENT;
    all.sort_by_key(|(id, entry)| (entry["default"] != true, !is_main(id)));
    if all.is_empty() {
        all.push((MAIN_AGENT.to_owned(), &Value::Null));
    }
    all
}

/// The name of the profile whose state folder this is.
fn profile(state: &Path) -> Option<&str> {
    state
        .file_name()?
        .to_str()?
        .strip_prefix(USUAL_STATE)?
        .strip_prefix('-')
}

fn default_workspace(state: &Path) -> PathBuf {
    let of_profile = profile(state).map(|name| {
        state
            .with_file_name(USUAL_STATE)
            .join(format!("workspace-{name}"))
    });
    of_profile
        .filter(|it| it.is_dir())
        .unwrap_or_else(|| state.join("workspace"))
}

/// The state folder may be a copy of another user's, whose `~/.openclaw` is not this user's.
fn resolve(state: &Path, written: &str) -> anyhow::Result<PathBuf> {
    let name = state.file_name().unwrap_or_default().to_string_lossy();
    let variable = |variable: &str| match variable {
        "HOME" if name.starts_with(USUAL_STATE) => Some(state.parent()?.display().to_string()),
        _ => std::env::var(variable).ok(),
    };
    let with_variable = match written.replace('\\', "/") {
        path if path.starts_with("~/") || path == "~" => path.replacen('~', "${HOME}", 1),
        path => path,
    };
    let original = profile(state).map_or(USUAL_STATE, |_| &*name);
    if let Some((_, inside)) = with_variable.split_once(&format!("/{original}/")) {
        return Ok(state.join(inside.trim_start_matches('/')));
    }
    let expanded = expand_variables(&with_variable, &variable);
    Ok(state.join(expanded.map_err(|why| anyhow!("{CONFIG}: the workspace {written:?}: {why}"))?))
}
