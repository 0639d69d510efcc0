//! Checks that a schema cannot express.

mod auth;
mod groups;
mod tenants;

use std::collections::BTreeSet;

use crate::checks::{MAX_NAME_CHARS, check_url, has_variable};
use crate::{Config, ConfigError, SharedFiles, parse_bind};

impl Config {
    /// Checks what needs no environment. A value that still holds `${VAR}` passes.
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.validate_keys()?;
        self.validate_primary_models()
    }

    /// Checks everything except the choice of models, which a flag may still replace.
    pub(crate) fn validate_keys(&self) -> Result<(), ConfigError> {
        auth::validate(&self.gateway)?;
        groups::validate(self)?;
        tenants::validate(self)?;
        self.validate_addresses()?;
        self.tools.validate()?;
        self.mcp.validate()?;
        self.validate_shared_files()?;
        self.validate_names()
    }

    fn validate_shared_files(&self) -> Result<(), ConfigError> {
        let defaults = ["agents", "defaults"].map(str::to_owned).to_vec();
        let own = self.agents.declared().into_iter();
        let own = own.map(|agent| (agent.key, &agent.entry.settings));
        for (mut key, settings) in own.chain([(defaults, &self.agents.defaults.settings)]) {
            key.push("sharedFiles".to_owned());
            SharedFiles::new(settings.shared_files.as_deref().unwrap_or_default())
                .map_err(|why| ConfigError::new(&key, why))?;
        }
        Ok(())
    }

    fn validate_addresses(&self) -> Result<(), ConfigError> {
        if let Some(bind) = literal(&self.gateway.bind) {
            parse_bind(bind).map_err(|why| ConfigError::new(&["gateway", "bind"], why))?;
        }
        if let Some(url) = literal(&self.gateway.remote.url) {
            check_url(
                &["gateway", "remote", "url"],
                url,
                &["ws", "wss", "http", "https"],
            )?;
        }
        for (name, provider) in &self.models.providers {
            if let Some(url) = literal(&provider.base_url) {
                check_url(
                    &["models", "providers", name, "baseUrl"],
                    url,
                    &["http", "https"],
                )?;
            }
        }
        Ok(())
    }

    fn validate_names(&self) -> Result<(), ConfigError> {
        let main_key = self.main_key();
        if main_key.chars().count() > MAX_NAME_CHARS || main_key.contains(char::is_control) {
            let message = format!("must be at most {MAX_NAME_CHARS} printable characters");
            return Err(ConfigError::new(&["session", "mainKey"], message));
        }
        let mut ids = BTreeSet::new();
        for (position, agent) in self.agents.declared().iter().enumerate() {
            let is_id_char = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
            let is_id =
                (1..=MAX_NAME_CHARS).contains(&agent.id.len()) && agent.id.chars().all(is_id_char);
            let message = if !is_id && !has_variable(agent.id) {
                format!("an agent's id must be 1 to {MAX_NAME_CHARS} letters, digits, _ or -")
            } else if !ids.insert(agent.id.to_lowercase()) {
                format!("there is already an agent {:?}", agent.id)
            } else if position > 0 && agent.entry.default == Some(true) {
                "only one agent can be the default".to_owned()
            } else {
                continue;
            };
            return Err(ConfigError::new(&agent.key, message));
        }
        for (name, provider) in &self.models.providers {
            let key = ["models", "providers", name];
            if name.is_empty() || name.contains('/') {
                return Err(ConfigError::new(
                    &key,
                    "a provider needs a name without a slash",
                ));
            }
            if provider
                .models
                .iter()
                .any(|model| model.id.trim().is_empty())
            {
                return Err(ConfigError::new(&key, "a model's id must not be empty"));
            }
        }
        Ok(())
    }

    fn validate_primary_models(&self) -> Result<(), ConfigError> {
        for agent in self.agents() {
            let Some(reference) = literal(&agent.model) else {
                continue;
            };
            let fault = |why: String| ConfigError::new(&agent.model_key, why);
            let (name, _) = match self.models.resolve(reference) {
                Ok(found) => found,
                Err(_) if self.lists_model_by_variable() => continue,
                Err(why) => return Err(fault(why)),
            };
            if let Some(provider) = self.models.providers.get(name)
                && !provider.api.as_deref().is_some_and(has_variable)
                && let Err(why) = provider.usable_api(name)
            {
                return Err(fault(format!(
                    "the provider {name:?} cannot be used: {why}"
                )));
            }
        }
        Ok(())
    }

    fn lists_model_by_variable(&self) -> bool {
        let mut models = self
            .models
            .providers
            .values()
            .flat_map(|provider| &provider.models);
        models.any(|model| has_variable(&model.id))
    }
}

fn literal(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !has_variable(text))
}
