//! `claw-gateway serve`: starts one pod from flags, variables and the config file.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;
use claw_config::{AuthMode, Secret};
use claw_protocol::DEFAULT_PORT;

use super::environment::{given, load_models, sandbox_token, variable};
use super::listening::{listen, watch_signals};
use super::logging::{self, LogFormat};
use super::{database, encryption_keys, token_file};
use crate::api::{self, AppState};
use crate::auth::Credentials;
use crate::cluster::NatsSettings;
use crate::gateway::{Database, Gateway, StartOptions};
use crate::model::ModelFlags;
use crate::sandbox::Pods;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// A YAML or JSON5 config file
    #[arg(long, env = "CLAW_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// loopback, lan or an address [default: loopback]
    #[arg(long, env = "CLAW_BIND", value_parser = claw_config::parse_bind)]
    bind: Option<IpAddr>,
    /// For the WebSocket, the chat page, /healthz and /readyz [default: 18789]
    #[arg(long, env = "CLAW_PORT")]
    port: Option<u16>,
    /// Serve /metrics on this port
    #[arg(long, env = "CLAW_METRICS_PORT", value_name = "PORT")]
    metrics_port: Option<u16>,
    #[command(flatten)]
    database: database::Args,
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
    /// How long runs may go on after SIGTERM, before they are handed to another pod
    #[arg(
        long,
        env = "CLAW_DRAIN_SECONDS",
        default_value_t = 25,
        value_name = "SECONDS"
    )]
    drain_seconds: u32,
    /// Set the level with CLAW_LOG
    #[arg(
        long,
        env = "CLAW_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: LogFormat,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    logging::start(args.log_format);
    let (stop, hurry) = watch_signals()?;
    let (config, warnings) = match &args.config {
        Some(path) => claw_config::load(path, &variable).map(|it| (it.config, it.warnings))?,
        None => Default::default(),
    };
    let flags = ModelFlags {
        url: args.model_url,
        model: args.model,
        context_window: args.context_window.map(|tokens| tokens.get().into()),
        api_key: None,
    };
    let models = load_models(&config, args.config.as_deref(), flags)?;
    let sandbox_pods = match given(args.sandbox_pods) {
        Some(names) => Some(Pods::new(&names, sandbox_token()?)?),
        None => None,
    };

    let bind = args.bind.or(config.bind());
    let listen_on = |port| listen((bind.unwrap_or(Ipv4Addr::LOCALHOST.into()), port).into());
    let listener = listen_on(args.port.or(config.gateway.port).unwrap_or(DEFAULT_PORT))?;
    let metrics_listener = args.metrics_port.map(listen_on).transpose()?;

    let auth = &config.gateway.auth;
    let token_override = given(args.token).or_else(|| given(variable("OPENCLAW_GATEWAY_TOKEN")));
    let mut token = token_override.map(Secret::from).or(auth.token.clone());
    let mut generated_token = None;
    // Included files and secrets usually lie beside the config file.
    let config_folder = args
        .config
        .as_ref()
        .and_then(|it| Some(std::path::absolute(it).ok()?.parent()?.to_owned()));
    let private_paths = [
        config_folder,
        args.config.clone(),
        args.nats_credentials.clone(),
    ];
    let mut private_paths = Vec::from_iter(private_paths.into_iter().flatten());
    let nats_url = given(args.nats_url);
    if nats_url.is_none() && (args.nats_credentials.is_some() || args.nats_ca.is_some()) {
        tracing::warn!("--nats-credentials and --nats-ca are ignored without --nats-url");
    }
    let nats = nats_url.map(|url| NatsSettings {
        url,
        credentials_file: args.nats_credentials,
        ca_file: args.nats_ca,
    });
    let mut data_directory = None;
    let database = match args.database.url() {
        Some(url) => Database::Postgres { url },
        None if nats.is_some() => {
            bail!("--nats-url needs --database-url: pods cannot share a SQLite file")
        }
        None => {
            let directory = args.database.made_directory()?;
            let store = Store::open_sqlite(&directory).await?;
            if token.is_none() && auth.mode() == AuthMode::Token {
                generated_token = Some(token_file::read_or_generate(&directory)?);
                token = generated_token.clone().map(Secret::from);
            }
            data_directory = Some(directory.clone());
            private_paths.push(directory);
            Database::Sqlite(store.into())
        }
    };
    let encryption_keys = encryption_keys::load(&config, data_directory.as_deref())?;
    let credentials = Credentials::new(&config, token.as_ref())?;

    for warning in warnings.iter().chain(models.warnings()) {
        tracing::warn!("{warning}");
    }
    for warning in Credentials::warnings(&config, token.as_ref()) {
        tracing::warn!("{warning}");
    }
    let mut banner = format!("Listening on ws://{}\n", listener.local_addr()?);
    if let Some(listener) = metrics_listener {
        banner += &format!("Metrics on http://{}/metrics\n", listener.local_addr()?);
        tokio::spawn(api::serve_metrics(listener));
    }
    if let Some(token) = &generated_token {
        banner += &format!("Token: {token}\n");
    }
    let link = api::page_link(listener.local_addr()?, generated_token.as_deref());
    banner += &format!("Chat page: {link}\n");
    let state = AppState::default();
    // On SQLite the start is quick, so the address is printed only once clients can connect.
    let waits = matches!(database, Database::Postgres { .. });
    let max_unauthenticated = config.gateway.limits.max_unauthenticated_sockets();
    let serving = api::serve_clients(listener, state.clone(), max_unauthenticated);
    let options = StartOptions {
        config,
        database,
        nats,
        credentials,
        models,
        encryption_keys,
        private_paths,
        sandbox_pods,
    };
    let starting = Gateway::start(options, &state);
    let announce = || {
        tokio::spawn(serving);
        print!("{banner}");
    };
    let gateway = if waits {
        announce();
        match stop.run_until_cancelled(starting).await {
            Some(started) => started?,
            None => return Ok(()),
        }
    } else {
        starting.await.inspect(|_| announce())?
    };
    let grace = Duration::from_secs(args.drain_seconds.into());
    gateway.run(&stop, &hurry, grace).await
}
