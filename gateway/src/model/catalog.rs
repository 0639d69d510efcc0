//! Builds the list of models from the settings, the flags and the environment.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context, bail};
use claw_config::{
    Agent, Api, Config, ConfigError, ECHO_MODEL, FLAG_PROVIDER, ModelConfig, ProviderConfig,
    Secret, model_matches,
};

use super::capabilities::table;
use super::handle::Model;
use super::http::endpoint::Endpoint;
use super::reachability::Reachability;
use super::remote::Remote;

/// `--model-url`, `--model`, `--context-window` and `CLAW_MODEL_API_KEY`, which override the config
/// file for every agent.
#[derive(Clone, Default)]
pub struct ModelFlags {
    pub url: Option<String>,
    pub model: Option<String>,
    pub context_window: Option<u64>,
    pub api_key: Option<Secret>,
}

pub struct Models {
    all: Vec<Arc<Model>>,
    by_agent: HashMap<String, Vec<Arc<Model>>>,
    by_alias: HashMap<String, Arc<Model>>,
    warnings: Vec<String>,
    are_budgeted: bool,
    pub reachability: Reachability,
}

impl Models {
    /// Fails if an agent's primary model cannot be used: with a [`ConfigError`] if the file chose it.
    pub fn new(
        config: &Config,
        flags: &ModelFlags,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        let agents = config.agents();
        let mut builder = Builder {
            config,
            env: &|name| config.env.get(name, env),
            key_override: None,
            window_override: flags.context_window,
            endpoints: HashMap::new(),
            all: Vec::new(),
            warnings: Vec::new(),
        };
        let flagged = builder.model_of_flags(flags, &agents[0])?;
        let mut by_agent = HashMap::new();
        for agent in &agents {
            let chain = match &flagged {
                Some(model) => vec![model.clone()],
                None => builder.chain(agent, &agents)?,
            };
            by_agent.insert(agent.id.clone(), chain);
        }
        let reachability = Reachability::of(builder.all.clone());
        builder.window_override = None;
        for reference in listed_references(config) {
            builder.optional(&reference);
        }
        let mut by_alias = HashMap::new();
        for (reference, entry) in &config.agents.defaults.models {
            if let (Some(model), Some(alias)) = (builder.optional(reference), &entry.alias) {
                by_alias.insert(alias.to_lowercase(), model);
            }
        }
        check_groups(config, &builder.all)?;
        let budget_key = config.monthly_budget_key();
        if let Some(key) = &budget_key {
            require_prices(&builder.all, key)?;
        }
        Ok(Self {
            are_budgeted: budget_key.is_some(),
            reachability,
            all: builder.all,
            by_agent,
            by_alias,
            warnings: builder.warnings,
        })
    }

    /// The primary model, then its fallbacks. Empty only for an unknown agent.
    pub fn of_agent(&self, agent_id: &str) -> &[Arc<Model>] {
        self.by_agent.get(agent_id).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, reference: &str) -> Option<Arc<Model>> {
        let reference = reference.trim();
        let by_reference = reference.split_once('/').and_then(|(provider, id)| {
            let mut all = self.all.iter();
            all.find(|model| model.provider.eq_ignore_ascii_case(provider) && model.id == id)
        });
        by_reference
            .or_else(|| self.by_alias.get(&reference.to_lowercase()))
            .or_else(|| self.all.iter().find(|model| model.id == reference))
            .cloned()
    }

    /// The default agent's primary model comes first.
    pub fn all(&self) -> &[Arc<Model>] {
        &self.all
    }

    /// Whether any `monthlyBudget` is set. All models then have a price.
    pub fn are_budgeted(&self) -> bool {
        self.are_budgeted
    }

    /// The models that were left out because they cannot be used, one line each.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

struct Builder<'a> {
    config: &'a Config,
    env: &'a dyn Fn(&str) -> Option<String>,
    /// The key from `CLAW_MODEL_API_KEY`, and the one provider that gets it.
    key_override: Option<(String, Secret)>,
    /// `--context-window`, which is set only while the agents' own models are added.
    window_override: Option<u64>,
    endpoints: HashMap<(String, Api), Arc<Endpoint>>,
    all: Vec<Arc<Model>>,
    warnings: Vec<String>,
}

impl Builder<'_> {
    fn model_of_flags(
        &mut self,
        flags: &ModelFlags,
        default_agent: &Agent,
    ) -> anyhow::Result<Option<Arc<Model>>> {
        let key = flags.api_key.clone().filter(|key| is_set(key.expose()));
        let reference = flags.model.as_deref().filter(|model| is_set(model));
        if let Some(url) = flags.url.as_deref().filter(|url| is_set(url)) {
            let id = reference
                .context("--model-url needs --model, the id that the server knows the model by")?;
            let mut settings = ProviderConfig::default();
            (settings.base_url, settings.api_key) = (Some(url.to_owned()), key);
            let service = settings.service(FLAG_PROVIDER).or(Some(FLAG_PROVIDER));
            let mut entry = unlisted(id.trim());
            let provider = self.config.models.providers.get(FLAG_PROVIDER);
            let listed = provider.and_then(|it| it.models.iter().find(|it| it.id == entry.id));
            entry.cost = listed.map(|it| it.cost).unwrap_or_default();
            let added = self.add(FLAG_PROVIDER, service, &settings, entry);
            return added.map(Some).context("--model-url");
        }
        let reference = reference.map(|name| self.config.agents.unalias(name));
        let primary = reference.or(default_agent.model.as_deref());
        let provider = primary.and_then(|primary| self.config.models.resolve(primary).ok());
        self.key_override = provider.map(|(name, _)| name.to_owned()).zip(key);
        let Some(reference) = reference else {
            return Ok(None);
        };
        if let Err(why) = self.config.models.resolve(reference) {
            bail!(
                "--model: {why}; name a built-in provider, as in openai/ID, or give the server with --model-url"
            );
        }
        self.model(reference).map(Some).context("--model")
    }

    fn chain(&mut self, agent: &Agent, all: &[Agent]) -> Result<Vec<Arc<Model>>, ConfigError> {
        let primary = match &agent.model {
            Some(reference) => self.model(reference),
            None => self.unassigned(agent, all),
        };
        let primary = primary.map_err(|error| match error.downcast() {
            Ok(error) => error,
            Err(error) => ConfigError::new(&agent.model_key, format!("{error:#}")),
        })?;
        let mut chain = vec![primary];
        for reference in &agent.fallbacks {
            if let Some(fallback) = self.optional(reference)
                && !chain.iter().any(|model| Arc::ptr_eq(model, &fallback))
            {
                chain.push(fallback);
            }
        }
        Ok(chain)
    }

    /// Chooses a model for an agent that has none. It is the echo only if the file names no model.
    fn unassigned(&mut self, agent: &Agent, all: &[Agent]) -> anyhow::Result<Arc<Model>> {
        let config = self.config;
        if let Some(key) = &config.models.unread_model_key {
            let why = format!(
                "is not read, which leaves the agent {:?} without a model: set agents.defaults.model",
                agent.id
            );
            bail!(ConfigError::new(key, why));
        }
        let named = (agent.fallbacks.iter().cloned())
            .chain(all.iter().filter_map(|other| other.model.clone()))
            .chain(config.agents.defaults.models.keys().cloned())
            .chain(listed_references(config));
        let mut first_error = None;
        for reference in named {
            match self.model(&reference) {
                Ok(model) => {
                    self.warnings.push(format!(
                        "the agent {:?} has no model of its own, so it uses {}: set agents.defaults.model to choose",
                        agent.id,
                        model.reference()
                    ));
                    return Ok(model);
                }
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        match first_error {
            Some(error) => {
                Err(error.context("is not set, and no model that the file names can be used"))
            }
            None => self.model(&format!("{ECHO_MODEL}/{ECHO_MODEL}")),
        }
    }

    fn optional(&mut self, reference: &str) -> Option<Arc<Model>> {
        let found = self.model(reference).inspect_err(|error| {
            let warning = format!("the model {reference:?} is left out: {error:#}");
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        });
        found.ok()
    }

    fn model(&mut self, reference: &str) -> anyhow::Result<Arc<Model>> {
        let models = &self.config.models;
        let (name, id) = models.resolve(reference).map_err(anyhow::Error::msg)?;
        let is_it = |model: &&Arc<Model>| model.provider == name && model.id == id;
        if let Some(known) = self.all.iter().find(is_it) {
            return Ok(known.clone());
        }
        let provider = models.providers.get(name);
        if name == ECHO_MODEL && provider.is_none() {
            return Ok(self.all.push_mut(Arc::new(Model::echo())).clone());
        }
        let listed =
            provider.and_then(|provider| provider.models.iter().find(|model| model.id == id));
        let entry = listed.cloned().unwrap_or_else(|| unlisted(id));
        let mut settings = provider.cloned().unwrap_or_default();
        settings.api = entry.api.clone().or(settings.api);
        if let Some((_, key)) = self.key_override.as_ref().filter(|(it, _)| it == name) {
            settings.api_key = Some(key.clone());
        }
        let completed = settings.complete(name, self.env);
        completed
            .map_err(anyhow::Error::msg)
            .and_then(|()| self.add(name, settings.service(name), &settings, entry))
            .with_context(|| format!("the provider {name:?} cannot be used"))
    }

    fn add(
        &mut self,
        provider: &str,
        service: Option<&str>,
        settings: &ProviderConfig,
        mut entry: ModelConfig,
    ) -> anyhow::Result<Arc<Model>> {
        let api = settings.usable_api(provider).map_err(anyhow::Error::msg)?;
        let endpoint = match self.endpoints.entry((provider.to_owned(), api)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => slot.insert(Endpoint::new(api, settings)?.into()).clone(),
        };
        entry.context_window = self.window_override.or(entry.context_window);
        let name = entry.name.clone().unwrap_or_else(|| entry.id.clone());
        let (profile, sources) = table::look_up(api, service, provider, &entry.id);
        let model = Model::new(name, Remote::new(endpoint, profile, sources, entry));
        Ok(self.all.push_mut(Arc::new(model)).clone())
    }
}

/// Calls to a model without a price would not count against the budget at `key`.
fn require_prices(models: &[Arc<Model>], key: &[&str]) -> Result<(), ConfigError> {
    let unpriced = Vec::from_iter(models.iter().filter(|model| model.price().is_none()));
    let Some(first) = unpriced.first() else {
        return Ok(());
    };
    let names = Vec::from_iter(unpriced.iter().map(|model| model.reference())).join(", ");
    let message = format!(
        "needs a price for every model, and there is none for {names}: under models.providers.{}.models, \
        write {{id: {:?}, cost: {{input: PRICE, output: PRICE}}}}, for a million tokens. A free model has the price 0",
        first.provider, first.id
    );
    Err(ConfigError::new(key, message))
}

/// A listed model that was left out, as for a missing key, has its own warning.
fn check_groups(config: &Config, usable: &[Arc<Model>]) -> Result<(), ConfigError> {
    let usable = usable.iter().map(|model| model.reference());
    let known = Vec::from_iter(usable.chain(listed_references(config)));
    for (name, group) in &config.gateway.auth.groups {
        let mut patterns = group.models.iter().flatten();
        if let Some(pattern) =
            patterns.find(|it| !known.iter().any(|model| model_matches(it, model)))
        {
            return Err(ConfigError::new(
                &["gateway", "auth", "groups", name, "models"],
                format!(
                    "{pattern:?} matches no model: give provider/id, or the start of one and then *"
                ),
            ));
        }
    }
    Ok(())
}

/// Every model under `models.providers`, as `provider/id`.
fn listed_references(config: &Config) -> impl Iterator<Item = String> {
    config.models.providers.iter().flat_map(|(name, provider)| {
        let models = provider.models.iter();
        models.map(move |model| format!("{name}/{}", model.id))
    })
}

fn unlisted(id: &str) -> ModelConfig {
    let mut entry = ModelConfig::default();
    entry.id = id.to_owned();
    entry
}

/// Deployment templates often leave a variable empty, so blank counts as unset.
fn is_set(text: &str) -> bool {
    !text.trim().is_empty()
}
