//! The models that the settings, the flags and the environment come to.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, bail};
use claw_config::{
    Agent, Api, Config, ConfigError, ECHO_MODEL, FLAG_PROVIDER, ModelConfig, ProviderConfig,
    Secret, is_built_in_provider,
};

use super::endpoint::Endpoint;
use super::remote::Remote;
use super::{Model, anthropic, echo, openai};

/// `--model-url`, `--model` and `CLAW_MODEL_API_KEY`, which beat the file for every agent.
#[derive(Clone, Default)]
pub struct ModelFlags {
    pub url: Option<String>,
    pub model: Option<String>,
    pub api_key: Option<Secret>,
}

pub struct Models {
    all: Vec<Arc<Model>>,
    by_agent: HashMap<String, Vec<Arc<Model>>>,
    by_alias: HashMap<String, Arc<Model>>,
    warnings: Vec<String>,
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
            env,
            key_override: None,
            endpoints: HashMap::new(),
            all: Vec::new(),
            warnings: Vec::new(),
        };
        let flagged = builder.flagged(flags, &agents[0])?;
        let mut by_agent = HashMap::new();
        for agent in agents {
            let chain = match &flagged {
                Some(model) => vec![model.clone()],
                None => builder.chain(&agent)?,
            };
            by_agent.insert(agent.id, chain);
        }
        for (name, provider) in &config.models.providers {
            for model in &provider.models {
                builder.optional(&format!("{name}/{}", model.id));
            }
        }
        let mut by_alias = HashMap::new();
        for (reference, entry) in &config.agents.defaults.models {
            if let (Some(model), Some(alias)) = (builder.optional(reference), &entry.alias) {
                by_alias.insert(alias.to_lowercase(), model);
            }
        }
        Ok(Self {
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

    /// By `provider/id`, alias or bare id.
    pub fn find(&self, reference: &str) -> Option<Arc<Model>> {
        let reference = reference.trim();
        let by_reference = reference.split_once('/').and_then(|(provider, id)| {
            self.all
                .iter()
                .find(|model| model.provider.eq_ignore_ascii_case(provider) && model.id == id)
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

    /// The models that were left out because they cannot be used, one line each.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

struct Builder<'a> {
    config: &'a Config,
    env: &'a dyn Fn(&str) -> Option<String>,
    /// The flag's key, and the one provider that gets it.
    key_override: Option<(String, Secret)>,
    endpoints: HashMap<String, Arc<Endpoint>>,
    all: Vec<Arc<Model>>,
    warnings: Vec<String>,
}

impl Builder<'_> {
    fn flagged(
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
            let endpoint =
                Endpoint::new(Api::OpenAiCompletions, &settings).context("--model-url")?;
            let mut entry = unlisted(id.trim());
            entry.input = vec!["image".to_owned()];
            return Ok(Some(self.add(FLAG_PROVIDER, &entry, Arc::new(endpoint))));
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
                "--model: {why}; use openai/ID or anthropic/ID, or give the server with --model-url"
            );
        }
        self.model(reference).map(Some).context("--model")
    }

    fn chain(&mut self, agent: &Agent) -> Result<Vec<Arc<Model>>, ConfigError> {
        let primary = agent
            .model
            .as_deref()
            .map_or_else(|| format!("{ECHO_MODEL}/{ECHO_MODEL}"), str::to_owned);
        let primary = self
            .model(&primary)
            .map_err(|error| ConfigError::new(&agent.model_key, format!("{error:#}")))?;
        let mut chain = vec![primary];
        for fallback in agent
            .fallbacks
            .iter()
            .filter_map(|reference| self.optional(reference))
        {
            if !chain.iter().any(|model| Arc::ptr_eq(model, &fallback)) {
                chain.push(fallback);
            }
        }
        Ok(chain)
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
        if let Some(known) = self
            .all
            .iter()
            .find(|model| model.provider == name && model.id == id)
        {
            return Ok(known.clone());
        }
        let provider = models.providers.get(name);
        if name == ECHO_MODEL && provider.is_none() {
            return Ok(self.all.push_mut(Arc::new(echo::model())).clone());
        }
        let endpoint = self
            .endpoint(name)
            .with_context(|| format!("the provider {name:?} cannot be used"))?;
        let listed =
            provider.and_then(|provider| provider.models.iter().find(|model| model.id == id));
        Ok(self.add(name, listed.unwrap_or(&unlisted(id)), endpoint))
    }

    fn endpoint(&mut self, name: &str) -> anyhow::Result<Arc<Endpoint>> {
        if let Some(known) = self.endpoints.get(name) {
            return Ok(known.clone());
        }
        let mut settings = self
            .config
            .models
            .providers
            .get(name)
            .cloned()
            .unwrap_or_default();
        let api = settings.usable_api(name).map_err(anyhow::Error::msg)?;
        if let Some((_, key)) = self
            .key_override
            .as_ref()
            .filter(|(provider, _)| provider == name)
        {
            settings.api_key = Some(key.clone());
        }
        settings
            .complete(name, self.env)
            .map_err(anyhow::Error::msg)?;
        let endpoint = Arc::new(Endpoint::new(api, &settings)?);
        self.endpoints.insert(name.to_owned(), endpoint.clone());
        Ok(endpoint)
    }

    fn add(&mut self, provider: &str, entry: &ModelConfig, endpoint: Arc<Endpoint>) -> Arc<Model> {
        let (default_window, is_known_to_reason) = match endpoint.api {
            Api::OpenAiCompletions => (128_000, openai::is_reasoning_model(&entry.id)),
            Api::AnthropicMessages => (200_000, anthropic::is_reasoning_model(&entry.id)),
        };
        let lists_images = entry
            .input
            .iter()
            .any(|kind| kind.eq_ignore_ascii_case("image"));
        let model = Model {
            provider: provider.to_owned(),
            id: entry.id.clone(),
            name: entry.name.clone().unwrap_or_else(|| entry.id.clone()),
            context_window: entry.context_window.unwrap_or(default_window),
            takes_images: lists_images
                || (entry.input.is_empty() && is_built_in_provider(provider)),
            reasons: entry.reasoning.unwrap_or(is_known_to_reason),
            max_tokens: entry.max_tokens,
            remote: Some(Remote::new(endpoint)),
        };
        self.all.push_mut(Arc::new(model)).clone()
    }
}

fn unlisted(id: &str) -> ModelConfig {
    let mut entry = ModelConfig::default();
    entry.id = id.to_owned();
    entry
}

/// An empty variable, as a template leaves it, counts as none.
fn is_set(text: &str) -> bool {
    !text.trim().is_empty()
}
