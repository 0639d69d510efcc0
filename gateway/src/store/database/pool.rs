//! Connections kept for reuse. sqlx's own pool pings the server after every use, which would be four
//! more round trips in a turn.

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, PoolError, QueueMode, RecycleError, RecycleResult};
use sqlx::{AnyConnection, Connection, Executor};
use tokio::time::Instant;

use super::Servers;
use crate::store::{Result, StoreError};

pub const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const CONNECT_AGAIN_AFTER: Duration = Duration::from_millis(200);
/// A connection that has been idle for longer is pinged before use, in case the server has restarted.
/// The sweep uses one each second, so on a quiet pod a request needs no ping.
const PING_AFTER_IDLE: Duration = Duration::from_millis(1500);
/// So that a new address or password of the server takes effect, and its caches do not grow for ever.
const LONGEST_LIFE: Duration = Duration::from_secs(30 * 60);

pub type Pooled = Object<Connector>;

#[derive(Clone)]
pub struct Pool {
    connections: managed::Pool<Connector>,
    pub wait_limit: Duration,
}

pub struct Connector {
    pub servers: Arc<Servers>,
    set_up: Option<&'static str>,
}

impl Pool {
    /// `set_up` runs on each new connection.
    pub fn new(
        servers: &Arc<Servers>,
        size: usize,
        set_up: Option<&'static str>,
        wait_limit: Duration,
    ) -> Self {
        let servers = servers.clone();
        // The connection used last has its statements prepared, and its server process in the CPU's cache.
        let builder = managed::Pool::builder(Connector { servers, set_up });
        let built = builder.max_size(size).queue_mode(QueueMode::Lifo).build();
        let connections = built.expect("only time limits can make this fail, and none is set");
        Self {
            connections,
            wait_limit,
        }
    }

    /// Also waits for a server that is restarting or full.
    pub async fn acquire(&self, deadline: Instant) -> Result<Pooled> {
        let mut failure = StoreError::TimedOut;
        let trying = async {
            loop {
                match self.connections.get().await {
                    Ok(connection) => return connection,
                    Err(PoolError::Backend(error)) => failure = StoreError::Unavailable(error),
                    Err(_) => failure = sqlx::Error::PoolClosed.into(),
                }
                tokio::time::sleep(CONNECT_AGAIN_AFTER).await;
            }
        };
        let acquired = tokio::time::timeout_at(deadline, trying).await;
        acquired.map_err(|_| failure)
    }

    pub fn servers(&self) -> &Servers {
        &self.connections.manager().servers
    }

    /// Closes the connections that are not in use.
    pub async fn close(&self) {
        for connection in self.connections.retain(|_, _| false).removed {
            let _ = connection.close().await;
        }
    }
}

impl managed::Manager for Connector {
    type Type = AnyConnection;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<AnyConnection> {
        // A host that is gone may never answer, and another may be promoted meanwhile.
        let connecting = tokio::time::timeout(self.servers.search_limit(), self.servers.connect());
        let mut connection = connecting.await.map_err(std::io::Error::from)??;
        if let Some(statements) = self.set_up {
            connection.execute(statements).await?;
        }
        Ok(connection)
    }

    async fn recycle(
        &self,
        connection: &mut AnyConnection,
        metrics: &Metrics,
    ) -> RecycleResult<sqlx::Error> {
        if metrics.age() > LONGEST_LIFE || !self.servers.trusts(metrics.created) {
            return Err(RecycleError::message("too old"));
        }
        if metrics.last_used() > PING_AFTER_IDLE {
            connection.ping().await?;
        }
        Ok(())
    }
}
