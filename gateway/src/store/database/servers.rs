//! The servers that a database URL names, and finding the one that takes writes.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::select_ok;
use parking_lot::Mutex;
use sqlx::any::AnyConnectOptions;
use sqlx::{AnyConnection, ConnectOptions, Connection, Executor, Row};
use tokio_util::sync::CancellationToken;

/// How long one server may take before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(250);
const SEARCH_LIMIT: Duration = Duration::from_secs(1);
const WANTED_SERVER: &str = "target_session_attrs";
const CACHE_CAPACITY: &str = "statement-cache-capacity";

pub struct Servers {
    all: Vec<AnyConnectOptions>,
    /// The one that last took a connection.
    primary: AtomicUsize,
    distrusted_before: Mutex<Option<Instant>>,
    /// When the server that last took a connection was started, and what is cancelled once another has.
    running: Mutex<(Option<String>, CancellationToken)>,
}

impl Servers {
    /// As for libpq, a Postgres URL may have several hosts, with commas between them.
    pub fn new(url: &str) -> sqlx::Result<Self> {
        sqlx::any::install_default_drivers();
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let all = hosts
            .split(',')
            .map(|host| options_for(&format!("{scheme}://{user}{host}{rest}")));
        Ok(Self {
            all: all.collect::<Result<_, _>>()?,
            primary: AtomicUsize::new(0),
            distrusted_before: Mutex::default(),
            running: Mutex::default(),
        })
    }

    /// On Postgres, the server takes writes. An error is that of the last one to fail.
    pub async fn connect(&self) -> sqlx::Result<AnyConnection> {
        let first = self.primary.load(Ordering::Relaxed);
        let attempts = (0..self.all.len()).map(|turn| {
            Box::pin(async move {
                if turn > 0 {
                    tokio::time::sleep(HEAD_START * turn as u32).await;
                }
                let place = (first + turn) % self.all.len();
                connect_to_writable(&self.all[place])
                    .await
                    .map(|it| (place, it))
            })
        });
        let ((place, (connection, started_at)), _) = select_ok(attempts).await?;
        self.primary.store(place, Ordering::Relaxed);
        let (known, replaced) = &mut *self.running.lock();
        if known
            .replace(started_at.clone())
            .is_some_and(|it| it != started_at)
        {
            tracing::info!(
                "the database has restarted or failed over, to host {} of the URL",
                place + 1
            );
            self.distrust_connections();
            std::mem::take(replaced).cancel();
        }
        Ok(connection)
    }

    /// It is cancelled when another server has taken over, so that nobody waits for this one's answer.
    pub fn replaced(&self) -> CancellationToken {
        self.running.lock().1.clone()
    }

    /// Keeps looking for another primary, once the caller has waited for longer than is usual.
    pub async fn search_while_waiting(&self) -> Infallible {
        loop {
            tokio::time::sleep(SEARCH_LIMIT).await;
            let limit = self.time_to_try_all();
            if let Ok(Ok(connection)) = tokio::time::timeout(limit, self.connect()).await {
                let _ = connection.close().await;
            }
        }
    }

    /// After this long, a search among several servers is begun again.
    pub fn search_limit(&self) -> Duration {
        match self.all.len() {
            1 => Duration::MAX,
            _ => self.time_to_try_all(),
        }
    }

    fn time_to_try_all(&self) -> Duration {
        SEARCH_LIMIT + HEAD_START * self.all.len() as u32
    }

    /// The connections made so far may lead to a server that is gone or has become a standby.
    pub fn distrust_connections(&self) {
        *self.distrusted_before.lock() = Some(Instant::now());
    }

    pub fn trusts(&self, connected_at: Instant) -> bool {
        self.distrusted_before
            .lock()
            .is_none_or(|at| connected_at >= at)
    }

    /// How many statements a connection keeps prepared, if the URL says so.
    pub fn cache_capacity(&self) -> Option<String> {
        let mut parameters = self.all[0].database_url.query_pairs();
        parameters.find_map(|(name, value)| (name == CACHE_CAPACITY).then(|| value.into_owned()))
    }

    pub fn keep_no_statements(&mut self) {
        for options in &mut self.all {
            options
                .database_url
                .query_pairs_mut()
                .append_pair(CACHE_CAPACITY, "0");
        }
    }
}

fn options_for(url: &str) -> sqlx::Result<AnyConnectOptions> {
    let mut options: AnyConnectOptions = url.parse()?;
    let pairs = options.database_url.query_pairs().into_owned();
    let (wanted, others): (Vec<_>, Vec<_>) = pairs.partition(|(name, _)| name == WANTED_SERVER);
    if let Some((_, kind)) = wanted.first() {
        if !["any", "read-write", "primary"].contains(&kind.to_lowercase().as_str()) {
            let problem = format!("{WANTED_SERVER} must be read-write, because the gateway writes");
            return Err(sqlx::Error::Configuration(problem.into()));
        }
        // sqlx would warn of it at each connection.
        options
            .database_url
            .query_pairs_mut()
            .clear()
            .extend_pairs(others);
    }
    Ok(options.disable_statement_logging())
}

/// Also gives the time at which the server was started, which tells it from any other.
async fn connect_to_writable(options: &AnyConnectOptions) -> sqlx::Result<(AnyConnection, String)> {
    let mut connection = options.connect().await?;
    if options.database_url.scheme() == "sqlite" {
        return Ok((connection, String::new()));
    }
    let select =
        "SELECT current_setting('transaction_read_only'), CAST(pg_postmaster_start_time() AS TEXT)";
    let row = connection
        .fetch_all(select)
        .await?
        .pop()
        .ok_or(sqlx::Error::RowNotFound)?;
    if row.try_get::<&str, _>(0)? == "on" {
        let _ = connection.close().await;
        return Err(std::io::Error::other("the server is read-only, as a standby is").into());
    }
    Ok((connection, row.try_get(1)?))
}
