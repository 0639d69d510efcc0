//! One pod, from its first connection to the end of its drain.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use claw_config::Config;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::agent::Agents;
use crate::cluster::{Bus, Membership, NatsLink, NatsSettings, Order};
use crate::edge::{Credentials, Edge, EdgeSlot};
use crate::model::Models;
use crate::rpc::Api;
use crate::run::Runner;
use crate::store::{OpenError, Store};
use crate::tools::Tools;

const RETRY_EVERY: Duration = Duration::from_millis(500);
const REMIND_EVERY: Duration = Duration::from_secs(15);
/// For each of the steps of a shutdown that the others can do without.
const COURTESY_LIMIT: Duration = Duration::from_millis(500);

pub enum Database {
    Postgres { url: String },
    Sqlite(Store),
}

pub struct Settings {
    pub config: Config,
    pub database: Database,
    pub nats: Option<NatsSettings>,
    pub credentials: Credentials,
    pub models: Models,
}

pub struct Gateway {
    runner: Arc<Runner>,
    edge: Arc<Edge>,
    /// Each of these runs for as long as the pod does.
    services: JoinSet<()>,
}

impl Gateway {
    /// Waits for the database and NATS, joins the other pods, and puts the edge in `slot`.
    pub async fn start(settings: Settings, slot: &EdgeSlot) -> anyhow::Result<Self> {
        let Settings {
            config,
            database,
            nats,
            credentials,
            models,
        } = settings;
        let store = Arc::new(match database {
            Database::Postgres { url } => {
                wait_for("Postgres", || Store::open_postgres(&url)).await?
            }
            Database::Sqlite(store) => store,
        });
        let nats = match &nats {
            Some(nats) => {
                Some(wait_for("NATS", || NatsLink::connect(nats, store.installation())).await?)
            }
            None => None,
        };
        let membership = Arc::new(Membership::new(store.clone()));
        // The pod listens for orders before any other can learn of it.
        let (bus, inbox) = Bus::new(membership.id(), nats).await;
        wait_for("the database", async || {
            membership
                .renew()
                .await
                .map_err(|error| OpenError::NotYet(error.to_string()))
        })
        .await?;
        bus.tell_all(Order::RingChanged);

        let tools = Tools::new(&config, &store);
        let runner = Arc::new(Runner::new(
            store,
            Arc::new(bus),
            membership.clone(),
            Agents::new(&config, models, tools),
            &config,
        ));
        let (edge, feed) = Edge::new(
            Api::new(runner.clone(), &config),
            credentials,
            &config,
            inbox.events,
        );
        let mut services = JoinSet::new();
        services.spawn(async move { membership.keep_renewing().await });
        let on_failed_log_in = {
            let edge = edge.clone();
            move |address| edge.note_failed_log_in(address)
        };
        services.spawn(runner.clone().obey(inbox.orders, on_failed_log_in));
        services.spawn(runner.clone().keep_sweeping());
        services.spawn(feed);
        slot.get_or_init(|| edge.clone());
        tracing::info!(pod = runner.membership.id(), "ready");
        Ok(Self {
            runner,
            edge,
            services,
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
            // Better to be restarted than to look alive with a part missing.
            _ = self.services.join_next() => bail!("a part of the gateway stopped unexpectedly"),
        }
        let Runner {
            store,
            bus,
            membership,
            ..
        } = &*self.runner;
        tracing::info!("draining: runs have {grace:?} to finish");
        let grace_is_over = tokio::time::timeout(grace, hurry.cancelled());
        membership.start_draining();
        let _ = tokio::time::timeout(COURTESY_LIMIT, membership.renew()).await;
        bus.tell_all(Order::RingChanged);

        self.runner.drain(async { drop(grace_is_over.await) }).await;
        tokio::join!(self.edge.close(), bus.flush());
        // Runs that were placed here meanwhile are on their way back.
        let _ = tokio::time::timeout(COURTESY_LIMIT, self.runner.drain(async {})).await;
        self.services.shutdown().await;
        let leaving = async {
            let _ = store.leave(membership.id()).await;
            tokio::join!(store.close(), bus.flush());
        };
        let _ = tokio::time::timeout(COURTESY_LIMIT, leaving).await;
        Ok(())
    }
}

async fn wait_for<T, F: Future<Output = Result<T, OpenError>>>(
    what: &str,
    mut attempt: impl FnMut() -> F,
) -> anyhow::Result<T> {
    let mut reminded: Option<Instant> = None;
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(OpenError::Fatal(error)) => return Err(error),
            Err(OpenError::NotYet(cause))
                if reminded.is_none_or(|at| at.elapsed() > REMIND_EVERY) =>
            {
                tracing::warn!("waiting for {what}: {cause}");
                reminded = Some(Instant::now());
            }
            Err(OpenError::NotYet(_)) => {}
        }
        tokio::time::sleep(RETRY_EVERY).await;
    }
}
