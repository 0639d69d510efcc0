//! `claw-gateway serve`: settles flags, variables and the config file into one running pod.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use claw_config::{AuthMode, Secret};
use claw_protocol::DEFAULT_PORT;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::logging::{self, LogFormat};
use super::{database, given, load_models, token_file, variable};
use crate::cluster::NatsSettings;
use crate::edge::{self, Credentials, EdgeSlot};
use crate::gateway::{Database, Gateway, Settings};
use crate::model::ModelFlags;
use crate::store::Store;

/// Room for all the clients of a dead pod, arriving at once.
const LISTEN_BACKLOG: u32 = 16_384;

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
    let loaded = args
        .config
        .as_deref()
        .map(|path| claw_config::load(path, &variable))
        .transpose()?;
    let (config, warnings) = loaded
        .map(|loaded| (loaded.config, loaded.warnings))
        .unwrap_or_default();
    let flags = ModelFlags {
        url: args.model_url,
        model: args.model,
        context_window: args.context_window.map(|tokens| tokens.get().into()),
        api_key: None,
    };
    let models = load_models(&config, args.config.as_deref(), flags)?;

    let address = args
        .bind
        .or(config.bind())
        .unwrap_or(Ipv4Addr::LOCALHOST.into());
    let listener = listen(SocketAddr::new(
        address,
        args.port.or(config.gateway.port).unwrap_or(DEFAULT_PORT),
    ))?;
    let metrics_listener = args
        .metrics_port
        .map(|port| listen(SocketAddr::new(address, port)))
        .transpose()?;

    let auth = &config.gateway.auth;
    let token_override = given(args.token).or_else(|| given(variable("OPENCLAW_GATEWAY_TOKEN")));
    let mut token = token_override
        .map(Secret::from)
        .or_else(|| auth.token.clone());
    let mut generated_token = None;
    let nats_url = given(args.nats_url);
    if nats_url.is_none() && (args.nats_credentials.is_some() || args.nats_ca.is_some()) {
        tracing::warn!("--nats-credentials and --nats-ca are ignored without --nats-url");
    }
    let nats = nats_url.map(|url| NatsSettings {
        url,
        credentials_file: args.nats_credentials,
        ca_file: args.nats_ca,
    });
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
            Database::Sqlite(store)
        }
    };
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
        tokio::spawn(edge::serve_metrics(listener));
    }
    if let Some(token) = &generated_token {
        banner += &format!("Token: {token}\n");
    }
    let link = edge::page_link(listener.local_addr()?, generated_token.as_deref());
    banner += &format!("Chat page: {link}\n");
    let slot = EdgeSlot::default();
    // On SQLite there is nothing to wait for, so whoever reads the address can connect at once.
    let waits = matches!(database, Database::Postgres { .. });
    let serving = edge::serve_clients(
        listener,
        slot.clone(),
        config.gateway.limits.max_unauthenticated_sockets(),
    );
    let starting = Gateway::start(
        Settings {
            config,
            database,
            nats,
            credentials,
            models,
        },
        &slot,
    );
    let announce = || {
        tokio::spawn(serving);
        print!("{banner}");
    };
    let gateway = if waits {
        announce();
        stop.run_until_cancelled(starting).await.transpose()?
    } else {
        let gateway = starting.await?;
        announce();
        Some(gateway)
    };
    match gateway {
        Some(gateway) => {
            gateway
                .run(
                    &stop,
                    &hurry,
                    Duration::from_secs(args.drain_seconds.into()),
                )
                .await
        }
        None => Ok(()),
    }
}

/// The first SIGTERM or SIGINT starts the drain, and a second ends its grace period.
fn watch_signals() -> anyhow::Result<(CancellationToken, CancellationToken)> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let stages = [CancellationToken::new(), CancellationToken::new()];
    let watched = stages.clone();
    tokio::spawn(async move {
        for stage in watched {
            tokio::select! {
                _ = terminate.recv() => stage.cancel(),
                _ = interrupt.recv() => stage.cancel(),
            }
        }
    });
    Ok(stages.into())
}

fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    // Each client takes a descriptor, and the usual soft limit is 1,024.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    socket.set_reuseaddr(true)?;
    socket
        .bind(address)
        .and_then(|()| socket.listen(LISTEN_BACKLOG))
        .with_context(|| format!("cannot listen on {address}"))
}
