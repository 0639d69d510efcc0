//! One pod, from its first connection to the end of its drain.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use backon::{ConstantBuilder, Retryable};
use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::api::openclaw::SocketServer;
use crate::api::{AppState, OpenRequests, Started};
use crate::blobs::Blobs;
use crate::channels::slack;
use crate::cluster::{Bus, Membership, NatsLink, NatsSettings, Order};
use crate::metrics::InternalError;
use crate::sandbox::Pods;
use crate::service::Service;
use crate::settings::{Checked, SettingsSender, SettingsWatch};
use crate::shares::Memory;
use crate::store::{OpenError, Store};
use crate::tools::Resources;
use crate::tools::accounts::keep_resealing;
use crate::worker::Worker;
use crate::workspace::Workspaces;
use crate::writer::Writer;

const RETRIES: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(500))
    .without_max_times();
const LOG_WAITING_EVERY: Duration = Duration::from_secs(15);
// The limits on the steps of a shutdown.
const STEP_LIMIT: Duration = Duration::from_millis(500);
const FEED_LIMIT: Duration = Duration::from_secs(1);
const SOCKETS_LIMIT: Duration = Duration::from_millis(4500);

pub enum Database {
    Postgres { url: String },
    Sqlite(Box<Store>),
}

pub struct StartOptions {
    pub settings: Checked,
    pub database: Database,
    pub nats: Option<NatsSettings>,
    /// The files and folders with the gateway's secrets and data, which no command may read.
    pub private_paths: Vec<PathBuf>,
    /// Without them, commands run beside the gateway.
    pub sandbox_pods: Option<Pods>,
}

pub struct Gateway {
    pub settings_sender: Arc<SettingsSender>,
    writer: Arc<Writer>,
    worker: Arc<Worker>,
    sockets: Arc<SocketServer>,
    completions: Arc<OpenRequests>,
    feed_flushes: mpsc::Sender<oneshot::Sender<()>>,
    /// Each of these runs for as long as the pod does.
    tasks: JoinSet<()>,
}

impl Gateway {
    /// Waits for the database and NATS, joins the other pods, and fills `state`.
    pub async fn start(options: StartOptions, state: &AppState) -> anyhow::Result<Self> {
        let store = Arc::new(match options.database {
            Database::Postgres { url } => {
                wait_for("Postgres", || Store::open_postgres(&url)).await?
            }
            Database::Sqlite(store) => *store,
        });
        let nats = match &options.nats {
            Some(it) => {
                Some(wait_for("NATS", || NatsLink::connect(it, store.installation())).await?)
            }
            None => None,
        };
        let membership = Arc::new(Membership::new(store.clone()));
        // The pod listens for orders before any other can learn of it.
        let (bus, announcements, orders) = Bus::new(membership.id(), nats).await;
        let join =
            async || (membership.renew().await).map_err(|it| OpenError::NotYet(it.to_string()));
        wait_for("the database", join).await?;
        bus.tell_all(Order::PodsChanged);

        let limits = &options.settings.config.gateway.limits;
        let memory = Memory::of_pod(limits);
        let resources = Resources::new(
            limits,
            options.private_paths,
            options.sandbox_pods,
            store.clone(),
            memory,
        );
        let settings_sender = Arc::new(SettingsSender::new(options.settings, resources, memory));
        let settings = settings_sender.watch();
        let workspaces = Arc::new(Workspaces::new(Blobs::new(store.clone(), memory), memory));
        let writer = Arc::new(Writer::new(store, Arc::new(bus), membership.clone()));
        let worker = Arc::new(Worker::new(
            writer.clone(),
            workspaces.clone(),
            settings.clone(),
        ));
        let service = Arc::new(Service::new(writer.clone(), workspaces, settings.clone()));
        let read_users = async || {
            (service.read_user_changes().await).map_err(|it| OpenError::NotYet(it.to_string()))
        };
        wait_for("the database", read_users).await?;
        let sockets = Arc::new(SocketServer::new(service.clone()));
        let completions = Arc::<OpenRequests>::default();
        let (feed_flushes, flushes) = mpsc::channel(1);

        let mut tasks = JoinSet::new();
        tasks.spawn(async move { membership.keep_renewing().await });
        let on_failed_log_in = move |address| settings.current().credentials.note_failure(address);
        tasks.spawn(worker.clone().follow_orders(orders, on_failed_log_in));
        tasks.spawn(worker.clone().keep_sweeping());
        tasks.spawn(reseal_accounts(
            settings_sender.watch(),
            writer.store.clone(),
        ));
        let users = service.clone();
        tasks.spawn(async move {
            tokio::join!(
                users.follow_user_changes(),
                users.keep_ending_runs_of_disabled(),
                users.keep_erasing()
            );
        });
        tasks.spawn(service.clone().keep_scheduling());
        tasks.spawn(service.feed().run(announcements, flushes));
        let slack = slack::Current::new(&service)?;
        tasks.spawn(slack.clone().run(service.clone()));
        state.get_or_init(|| Started {
            slack,
            settings_sender: settings_sender.clone(),
            service,
            sockets: sockets.clone(),
            completions: completions.clone(),
        });
        tracing::info!(pod = writer.membership.id(), "ready");
        Ok(Self {
            settings_sender,
            writer,
            worker,
            sockets,
            completions,
            feed_flushes,
            tasks,
        })
    }

    /// Serves until `stop`, and drains: runs get `grace` to finish, or until `hurry`.
    pub async fn run(
        mut self,
        stop: &CancellationToken,
        hurry: &CancellationToken,
        grace: Duration,
    ) -> anyhow::Result<()> {
        tokio::select! {
            () = stop.cancelled() => {}
            // A restart is better than a pod that seems healthy and has lost a task.
            _ = self.tasks.join_next() => bail!("a part of the gateway stopped unexpectedly"),
        }
        let (store, bus) = (&self.writer.store, &self.writer.bus);
        let membership = &self.writer.membership;
        tracing::info!("draining: runs have {grace:?} to finish");
        let grace_is_over = timeout(grace, hurry.cancelled()).map(drop).shared();
        membership.start_draining();
        if let Some(Err(error)) = step("announce the drain", STEP_LIMIT, membership.renew()).await {
            InternalError::Shutdown.report(format_args!("cannot announce the drain: {error}"));
        }
        bus.tell_all(Order::PodsChanged);

        let answering = async {
            tokio::select! {
                () = self.completions.answered() => {}
                () = grace_is_over.clone() => {}
            }
        };
        tokio::join!(self.worker.drain(grace_is_over.clone()), answering);
        tokio::join!(self.close_clients(), bus.flush());
        // Runs may have been assigned to this pod in the meantime.
        step("hand back runs", STEP_LIMIT, self.worker.drain(async {})).await;
        self.tasks.shutdown().await;
        let leaving = async {
            if let Err(error) = store.leave(membership.id()).await {
                InternalError::Shutdown.report(format_args!("cannot end the lease: {error}"));
            }
            tokio::join!(store.close(), bus.flush());
        };
        step("leave the other pods", STEP_LIMIT, leaving).await;
        Ok(())
    }

    /// Clients get the ends of the last runs before they are closed.
    async fn close_clients(&self) {
        let (flush, flushed) = oneshot::channel();
        let _ = self.feed_flushes.try_send(flush);
        step("deliver the last events", FEED_LIMIT, flushed).await;
        tokio::join!(
            step("close all sockets", SOCKETS_LIMIT, self.sockets.close()),
            step(
                "end all API requests",
                SOCKETS_LIMIT,
                self.completions.close()
            ),
        );
    }
}

/// The keys appear with the first server that has accounts, and then stay the same.
async fn reseal_accounts(mut settings: SettingsWatch, store: Arc<Store>) {
    let _ = settings.0.wait_for(|it| it.encryption_keys.is_some()).await;
    let keys = settings.current().encryption_keys.clone();
    if let Some(keys) = keys {
        keep_resealing(keys, store).await;
    }
}

/// A shutdown goes on without a step that takes too long.
async fn step<T>(what: &str, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let report = |_: &_| InternalError::Shutdown.report(format_args!("could not {what} in time"));
    timeout(limit, work).await.inspect_err(report).ok()
}

async fn wait_for<T, F: Future<Output = Result<T, OpenError>>>(
    what: &str,
    attempt: impl FnMut() -> F,
) -> Result<T, OpenError> {
    let mut logged_at: Option<Instant> = None;
    let log = |cause: &OpenError, _| {
        if logged_at.is_none_or(|at| at.elapsed() > LOG_WAITING_EVERY) {
            tracing::warn!("waiting for {what}: {cause}");
            logged_at = Some(Instant::now());
        }
    };
    let may_pass = |error: &OpenError| matches!(error, OpenError::NotYet(_));
    attempt.retry(RETRIES).when(may_pass).notify(log).await
}
