//! `claw-gateway serve`: starts one pod from flags, variables and the config file.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use claw_protocol::DEFAULT_PORT;
use tokio::signal::unix::{SignalKind, signal};

use super::listening::{listen, watch_signals};
use super::logging::{self, LogFormat};
use super::pod_args::PodArgs;
use super::reload::Reloading;
use super::unpack::Archive;
use crate::api::{self, AppState};
use crate::gateway::{Database, Gateway, StartOptions};
use crate::store::Store;
use crate::traces;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pod: PodArgs,
    /// Start on this file if the config file cannot be used
    #[arg(long, value_name = "FILE", requires = "config")]
    fallback_config: Option<PathBuf>,
    #[command(flatten)]
    archive: Archive,
    /// loopback, lan or an address [default: loopback]
    #[arg(long, env = "CLAW_BIND", value_parser = claw_config::parse_bind)]
    bind: Option<IpAddr>,
    /// For the WebSocket, the chat page, /healthz and /readyz [default: 18789]
    #[arg(long, env = "CLAW_PORT")]
    port: Option<u16>,
    /// Serve /metrics on this port
    #[arg(long, env = "CLAW_METRICS_PORT", value_name = "PORT")]
    metrics_port: Option<u16>,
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
    let hang_ups = signal(SignalKind::hangup())?;
    traces::start()?;
    let (pod, mut refusal) = (args.pod, None);
    let mut path = pod.config.as_deref();
    if let Some(fallback) = &args.fallback_config {
        let had_slack_fault = || {
            let last_good = pod.read_file(Some(fallback)).ok();
            last_good.is_none_or(|it| it.loaded.slack_fault.is_some())
        };
        refusal = pod
            .read_file(path)
            .and_then(|it| it.check_as_change(had_slack_fault))
            .and_then(|it| pod.complete(it, None))
            .err();
        path = refusal.as_ref().map_or(path, |_| Some(fallback));
    }
    let file = pod.read_file(path)?;
    let (sandbox_pods, nats) = (pod.sandbox_pods()?, pod.nats()?);
    args.archive.unpack()?;

    let config = &file.loaded.config;
    let bind = args.bind.or(config.bind());
    let listen_on = |port| listen((bind.unwrap_or(Ipv4Addr::LOCALHOST.into()), port).into());
    let listener = listen_on(args.port.or(config.gateway.port).unwrap_or(DEFAULT_PORT))?;
    let metrics_listener = args.metrics_port.map(listen_on).transpose()?;
    let max_unauthenticated = config.gateway.limits.max_unauthenticated_sockets();

    let mut private_paths = pod.private_paths();
    private_paths.extend(args.archive.folder.clone());
    let database = match pod.database.url() {
        Some(url) => Database::Postgres { url },
        None => {
            let directory = private_paths.push_mut(pod.database.made_directory()?);
            Database::Sqlite(Store::open_sqlite(directory).await?.into())
        }
    };
    let (settings, remarks) = pod.complete(file, None)?;
    for warning in &remarks.warnings {
        tracing::warn!("{warning}");
    }

    let state = AppState::default();
    let mut banner = vec![format!("Listening on ws://{}", listener.local_addr()?)];
    if let Some(listener) = metrics_listener {
        banner.push(format!(
            "Metrics on http://{}/metrics",
            listener.local_addr()?
        ));
        tokio::spawn(api::serve_metrics(listener, state.clone()));
    }
    // JSON lines go to a log, which must not get the token.
    let token = remarks
        .generated_token
        .as_deref()
        .filter(|_| !logging::is_json());
    banner.extend(token.map(|it| format!("Token: {it}")));
    banner.push(format!(
        "Chat page: {}",
        api::page_link(listener.local_addr()?, token)
    ));
    // On SQLite the start is quick, so the address is printed only once clients can connect.
    let waits = matches!(database, Database::Postgres { .. });
    let serving = api::serve_clients(listener, state.clone(), max_unauthenticated);
    let reloading = Reloading::new(pod, args.archive, &settings.config, remarks);
    let options = StartOptions {
        settings,
        database,
        nats,
        private_paths,
        sandbox_pods,
    };
    let starting = Gateway::start(options, &state);
    let announce = || {
        tokio::spawn(serving);
        logging::announce(&banner);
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
    if let Some(why) = refusal {
        gateway.settings_sender.refuse(format!("{why:#}"));
    }
    tokio::spawn(reloading.run(gateway.settings_sender.clone(), hang_ups));
    let grace = Duration::from_secs(args.drain_seconds.into());
    let served = gateway.run(&stop, &hurry, grace).await;
    traces::stop();
    served
}
