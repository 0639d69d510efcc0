//! The flags that say what a pod uses, which `serve` and `doctor` share, and the settings that follow from them.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use claw_config::{AuthMode, Config, Loaded, Secret};

use super::environment::{given, load_models, sandbox_token, variable};
use super::{database, encryption_keys, token_file};
use crate::auth::Credentials;
use crate::cluster::NatsSettings;
use crate::model::{ModelFlags, Models};
use crate::sandbox::Pods;
use crate::settings::{Checked, Settings};

const TOKEN_VARIABLE: &str = "OPENCLAW_GATEWAY_TOKEN";

#[derive(clap::Args)]
#[group(id = "pod")]
pub struct PodArgs {
    /// A YAML or JSON5 config file
    #[arg(long, env = "CLAW_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub database: database::Args,
    /// A nats:// or tls:// URL, which the pods of one gateway share
    #[arg(
        long,
        env = "CLAW_NATS_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    nats_url: Option<String>,
    /// A NATS credentials file
    #[arg(long, env = "CLAW_NATS_CREDENTIALS", value_name = "FILE")]
    nats_credentials: Option<PathBuf>,
    /// The certificate authority of the NATS server, as PEM
    #[arg(long, env = "CLAW_NATS_CA", value_name = "FILE")]
    nats_ca: Option<PathBuf>,
    /// Run commands in these sandbox pods, separated by commas; their token goes in CLAW_SANDBOX_TOKEN
    #[arg(long, env = "CLAW_SANDBOX_PODS", value_name = "HOST:PORT")]
    sandbox_pods: Option<String>,
    /// What clients must present; also OPENCLAW_GATEWAY_TOKEN [default on SQLite: generated once]
    #[arg(long, env = "CLAW_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// An OpenAI-compatible base URL; its key goes in CLAW_MODEL_API_KEY
    #[arg(
        long,
        env = "CLAW_MODEL_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    model_url: Option<String>,
    /// The model's id at --model-url, or PROVIDER/ID [default: echo]
    #[arg(long, env = "CLAW_MODEL")]
    model: Option<String>,
    /// The context window of the agents' models, for a server that does not tell it
    #[arg(long, env = "CLAW_CONTEXT_WINDOW", value_name = "TOKENS")]
    context_window: Option<NonZeroU32>,
}

/// A config file and its models. Nothing has been written for it yet.
pub struct ReadFile {
    pub loaded: Loaded,
    models: Models,
}

/// What comes with usable settings.
pub struct Remarks {
    pub warnings: Vec<String>,
    /// A change to any of them may change the settings.
    pub files: Vec<PathBuf>,
    pub generated_token: Option<String>,
    pub has_slack_fault: bool,
}

impl ReadFile {
    /// A section that only OpenClaw can use may stay in a file, but a change must not break one that works.
    pub fn check_as_change(self, had_slack_fault: impl FnOnce() -> bool) -> anyhow::Result<Self> {
        match &self.loaded.slack_fault {
            Some(fault) if !had_slack_fault() => Err(fault.clone().into()),
            _ => Ok(self),
        }
    }
}

impl PodArgs {
    pub fn read_file(&self, path: Option<&Path>) -> anyhow::Result<ReadFile> {
        let loaded = path.map(|it| claw_config::load(it, &variable));
        let loaded = loaded.transpose()?.unwrap_or_default();
        let flags = ModelFlags {
            url: self.model_url.clone(),
            model: self.model.clone(),
            context_window: self.context_window.map(|tokens| tokens.get().into()),
            api_key: None,
        };
        Ok(ReadFile {
            models: load_models(&loaded.config, path, flags)?,
            loaded,
        })
    }

    /// Adds the credentials. On SQLite, it generates the token and the key that are not set.
    pub fn complete(
        &self,
        file: ReadFile,
        previous: Option<&Settings>,
    ) -> anyhow::Result<(Checked, Remarks)> {
        let Loaded {
            config,
            mut warnings,
            mut files,
            slack_fault,
            ..
        } = file.loaded;
        let directory = self
            .database
            .url()
            .is_none()
            .then(|| self.database.made_directory());
        let (directory, mut token) = (directory.transpose()?, self.token(&config));
        let mut generated_token = None;
        if let Some(directory) = &directory
            && token.is_none()
            && config.gateway.auth.mode() == AuthMode::Token
        {
            generated_token = Some(token_file::read_or_generate(directory)?);
            token = generated_token.clone().map(Secret::from);
            files.push(token_file::path(directory));
        }
        let encryption_keys = match previous.and_then(|it| it.encryption_keys.clone()) {
            None => encryption_keys::load(&config, directory.as_deref())?,
            kept => kept,
        };
        let credentials =
            Credentials::new(&config, token.as_ref(), previous.map(|it| &it.credentials))?;
        warnings.extend_from_slice(file.models.warnings());
        warnings.extend(
            Credentials::warnings(&config, token.as_ref())
                .into_iter()
                .map(str::to_owned),
        );
        let checked = Checked {
            config,
            models: file.models,
            credentials,
            encryption_keys,
        };
        Ok((
            checked,
            Remarks {
                warnings,
                files,
                generated_token,
                has_slack_fault: slack_fault.is_some(),
            },
        ))
    }

    fn token(&self, config: &Config) -> Option<Secret> {
        let from_outside = given(self.token.clone()).or_else(|| given(variable(TOKEN_VARIABLE)));
        (from_outside.map(Secret::from))
            .or_else(|| config.gateway.auth.token.clone())
            .or_else(|| config.env.vars.get("CLAW_TOKEN").cloned())
    }

    pub fn sandbox_pods(&self) -> anyhow::Result<Option<Pods>> {
        let names = given(self.sandbox_pods.clone());
        names.map(|it| Pods::new(&it, sandbox_token()?)).transpose()
    }

    pub fn nats(&self) -> anyhow::Result<Option<NatsSettings>> {
        let Some(url) = given(self.nats_url.clone()) else {
            if self.nats_credentials.is_some() || self.nats_ca.is_some() {
                tracing::warn!("--nats-credentials and --nats-ca are ignored without --nats-url");
            }
            return Ok(None);
        };
        anyhow::ensure!(
            self.database.url().is_some(),
            "--nats-url needs --database-url: pods cannot share a SQLite file"
        );
        Ok(Some(NatsSettings {
            url,
            credentials_file: self.nats_credentials.clone(),
            ca_file: self.nats_ca.clone(),
        }))
    }

    /// Included files and secrets usually lie beside the config file.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let folder = (self.config.as_ref())
            .and_then(|it| Some(std::path::absolute(it).ok()?.parent()?.to_owned()));
        let paths = [folder, self.config.clone(), self.nats_credentials.clone()];
        paths.into_iter().flatten().collect()
    }
}
