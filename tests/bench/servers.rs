//! The Postgres and the NATS of a gateway under test.

use std::{sync::LazyLock, time::Duration};

use anyhow::Result;
use claw_tests::{Nats, Port, Relay, postgres::Postgres};
use serde_json::Value;
use tokio::runtime::{self, Runtime};

use crate::gateway::http;

/// A relay has its own thread, so that the clients' work does not add to its delay.
static RELAY_THREAD: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = runtime::Builder::new_multi_thread();
    let built = builder.worker_threads(1).enable_all().build();
    built.expect("a thread for the relay")
});

pub struct Servers {
    pub postgres: Postgres,
    pub nats: Nats,
    monitoring: Port,
    /// Between the pods and Postgres, if that link is delayed.
    relay: Option<Relay>,
}

impl Servers {
    pub async fn start() -> Self {
        let monitoring = Port::reserve();
        let mut nats = Nats::stopped(&["--http_port", &monitoring.number()]);
        nats.start().await;
        Self {
            postgres: Postgres::durable().await,
            nats,
            monitoring,
            relay: None,
        }
    }

    /// Adds `round_trip` to the link at [`Self::database_url`].
    pub async fn with_delayed_database(mut self, round_trip: Duration) -> Result<Self> {
        let target = self.postgres.address();
        let starting = RELAY_THREAD.spawn(async move { Relay::to(&target).await });
        self.relay
            .insert(starting.await?)
            .add_round_trip(round_trip);
        Ok(self)
    }

    /// Where the pods reach Postgres.
    pub fn database_url(&self) -> String {
        let (url, address) = (self.postgres.url(), self.postgres.address());
        match &self.relay {
            Some(relay) => url.replace(&address, &relay.address().to_string()),
            None => url,
        }
    }

    /// A page of NATS's monitoring port.
    pub async fn nats_page(&self, path: &str) -> Result<Value> {
        let url = format!("http://{}/{path}", self.monitoring.address());
        Ok(http()?.get(url).send().await?.json().await?)
    }
}
