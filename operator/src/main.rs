//! The Kubernetes operator of Claw Gateway.

mod apply;
mod build;
mod controller;
mod leader;
mod metrics;
mod object;
mod platform;
mod pods;
mod problem;
mod reconcile;
mod references;
mod report;
mod resource;
mod settings_files;
mod validate;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use clap::{Args, Parser};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::leader::Election;
use crate::metrics::Metrics;
use crate::validate::Images;

/// Runs Claw Gateway on Kubernetes
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Reconcile ClawGateway resources
    Run(Settings),
    /// Print the CustomResourceDefinition
    Crd,
}

#[derive(Args)]
struct Settings {
    #[command(flatten)]
    images: Images,
    /// The namespaces to watch, separated by commas [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// The Lease, in the operator's own namespace, by which its replicas elect a leader
    #[arg(long, value_name = "NAME", default_value = "claw-operator")]
    lease: String,
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(settings) => run(settings).await,
        Command::Crd => resource::crd_yaml().map(|yaml| print!("{yaml}")),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if tracing::dispatcher::has_been_set() => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(settings: Settings) -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_env("CLAW_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let logs = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false);
    logs.with_env_filter(filter)
        .with_writer(std::io::stderr)
        .init();

    let client = kube::Client::try_default()
        .await
        .context("cannot find a cluster")?;
    let metrics = Metrics::register()?;
    let (lease_was_read, stop) = (CancellationToken::new(), stop_on_signal()?);
    let listener = TcpListener::bind(settings.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", settings.listen))?;
    let server = axum::serve(listener, routes(metrics.clone(), lease_was_read.clone()));
    let election = Election {
        client: &client,
        lease: &settings.lease,
        lease_was_read: &lease_was_read,
        stop: &stop,
    };
    let lead =
        async || controller::run(&client, &settings.namespaces, &settings.images, &metrics).await;
    tokio::select! {
        result = server => Ok(result?),
        () = election.run(lead) => Ok(()),
    }
}

fn routes(metrics: Arc<Metrics>, lease_was_read: CancellationToken) -> Router {
    let ready = async move || match lease_was_read.is_cancelled() {
        true => StatusCode::OK,
        false => StatusCode::SERVICE_UNAVAILABLE,
    };
    let render = async move || {
        let text = metrics
            .render()
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        text.map(|text| ([("content-type", prometheus::TEXT_FORMAT)], text))
    };
    Router::new()
        .route("/healthz", get(async || StatusCode::OK))
        .route("/readyz", get(ready))
        .route("/metrics", get(render))
}

fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
