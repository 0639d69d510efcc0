//! Connecting and migrating.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, bail, ensure};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, Connection, Executor, Row, SqlStr};

use super::Store;
use super::database::{CONNECT_LIMIT, Groups, Pool, Servers, Shares, grants, pooler};
use super::handle::Backend;
use crate::transcript::new_id;

macro_rules! migration {
    ($name:literal, $file:literal) => {
        (
            $name,
            include_str!(concat!("../../migrations/postgres/", $file)),
            include_str!(concat!("../../migrations/sqlite/", $file)),
        )
    };
}

/// Name, Postgres and SQLite. A released migration is never edited, and a new one only adds.
const MIGRATIONS: &[(&str, &str, &str)] = &[
    migration!("sessions", "0001_sessions.sql"),
    migration!("session creators", "0002_session_creators.sql"),
    migration!("search and uploads", "0003_search_and_uploads.sql"),
    migration!("tenant limits", "0004_tenant_limits.sql"),
    migration!("files and storage", "0005_files_and_storage.sql"),
    migration!("workspaces", "0006_workspaces.sql"),
    migration!("approvals", "0007_approvals.sql"),
    migration!("users", "0008_users.sql"),
    migration!("sign-ins", "0009_sign_ins.sql"),
    migration!("spend", "0010_spend.sql"),
    migration!("connected accounts", "0011_connected_accounts.sql"),
    migration!("one-off sessions", "0012_one_off_sessions.sql"),
    migration!("jobs", "0013_jobs.sql"),
    migration!("slack", "0014_slack.sql"),
    migration!("groups", "0015_groups.sql"),
];

const POSTGRES_CONNECTIONS: usize = 10;
/// The pod's budget and a tenant's share: of all connections, of those that read, and of bulk work.
const POSTGRES_SHARES: [(usize, usize); 3] = [(POSTGRES_CONNECTIONS, 8), (7, 4), (3, 1)];
/// The first are places in the queue for the one writer. One reader is left for the sweep.
const SQLITE_SHARES: [(usize, usize); 3] = [(8, 3), (SQLITE_READERS - 1, 2), (2, 1)];
const SQLITE_FILE: &str = "gateway.sqlite";
const SQLITE_READERS: usize = 5;
/// A wait for SQLite's one writer means a queue of requests, and not an outage.
const SQLITE_WAIT_LIMIT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Waiting may help.
    #[error("{0}")]
    NotYet(String),
    #[error(transparent)]
    Fatal(#[from] anyhow::Error),
}

impl From<sqlx::Error> for OpenError {
    fn from(error: sqlx::Error) -> Self {
        let refusal = error.as_database_error();
        let code = refusal.and_then(|refusal| refusal.code());
        // Bad credentials, an unknown database or schema, missing rights, a table in our way.
        let refused =
            code.is_some_and(|code| matches!(code.get(..2), Some("28" | "3D" | "3F" | "42")));
        if refused || matches!(error, sqlx::Error::Configuration(_)) {
            // The whole error ends with a line of Postgres's source code.
            let cause = refusal.map_or_else(|| error.to_string(), |it| it.message().to_owned());
            Self::Fatal(anyhow!("cannot use the database: {cause}"))
        } else {
            Self::NotYet(error.to_string())
        }
    }
}

impl Store {
    pub async fn open_postgres(url: &str) -> Result<Self, OpenError> {
        let mut servers = postgres_servers(url)?;
        let mut connection = connect(&servers).await?;
        if servers.cache_capacity().is_none() {
            let mut second = connect(&servers).await?;
            let is_pooled = pooler::shares_servers(&mut connection, &mut second).await?;
            let _ = second.close().await;
            if is_pooled {
                tracing::info!(
                    "the database is behind a pooler in transaction mode, such as PgBouncer, so no statement is kept prepared"
                );
                servers.keep_no_statements();
                let _ = connection.close().await;
                connection = connect(&servers).await?;
            }
        }
        let installation = migrate(&mut connection).await?;
        let needs_transactions = servers
            .cache_capacity()
            .is_some_and(|capacity| capacity == "0")
            || connection
                .fetch_one("SHOW default_transaction_isolation")
                .await?
                .try_get::<&str, _>(0)?
                != "read committed";
        let _ = connection.close().await;

        let servers = Arc::new(servers);
        let pool = |size| Pool::new(&servers, size, None, CONNECT_LIMIT);
        let shared = pool(POSTGRES_CONNECTIONS);
        let shares = Arc::new(Shares::new(POSTGRES_SHARES));
        Ok(Self {
            installation,
            contexts: Default::default(),
            user_changes: Default::default(),
            // In a transaction, a pod that pauses would hold the locks of a whole group.
            groups: (!needs_transactions).then(|| Groups::new(shared.clone(), shares.clone())),
            readers: shared.clone(),
            writers: shared,
            shares,
            needs_transactions,
            backend: Backend::Postgres {
                membership: pool(1),
                renewed: Instant::now().into(),
            },
        })
    }

    /// Changes nothing. Returns the `GRANT` statements that the role needs before a pod can start.
    pub async fn missing_grants(url: &str) -> Result<Vec<String>, OpenError> {
        let mut connection = connect(&postgres_servers(url)?).await?;
        let applied = connection
            .fetch_all("SELECT COUNT(*) FROM _sqlx_migrations")
            .await;
        let applied = applied
            .ok()
            .and_then(|rows| rows.first()?.try_get::<i64, _>(0).ok());
        let mut transaction = connection.begin().await?;
        let mut missing = grants::missing_to_migrate(&mut transaction).await?;
        if missing.is_empty() && applied >= Some(MIGRATIONS.len() as i64) {
            missing = grants::missing(&mut transaction).await?;
        }
        Ok(missing)
    }

    pub async fn open_sqlite(directory: &Path) -> anyhow::Result<Self> {
        let lock = File::create(directory.join("gateway.lock"))
            .with_context(|| format!("cannot write to {}", directory.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "another claw-gateway is using the SQLite database in {}: stop it, give this one its own --data-dir, or give both a --database-url",
                directory.display()
            ),
            locked => locked?,
        }
        Self::connect_sqlite(directory, Some(lock)).await
    }

    /// Opens a database that exists. Unless it is to be migrated, a gateway may use it meanwhile.
    pub async fn read_sqlite(directory: &Path) -> anyhow::Result<Self> {
        ensure!(
            directory.join(SQLITE_FILE).is_file(),
            "there is no database in {}: set --data-dir or --database-url",
            directory.display()
        );
        let store = Self::connect_sqlite(directory, None).await?;
        let applied = sqlx::query("SELECT COUNT(*) FROM _sqlx_migrations");
        let applied: i64 = store
            .for_pod()
            .read()
            .await?
            .only_row(applied)
            .await?
            .try_get(0)?;
        if applied >= MIGRATIONS.len() as i64 {
            return Ok(store);
        }
        store.close().await;
        Self::open_sqlite(directory).await
    }

    /// Only the holder of the lock changes the file.
    async fn connect_sqlite(directory: &Path, lock: Option<File>) -> anyhow::Result<Self> {
        let file = std::path::absolute(directory.join(SQLITE_FILE))?;
        let url = url::Url::from_file_path(&file)
            .map_err(|()| anyhow!("{} is no usable path", file.display()))?;
        let servers = Arc::new(Servers::new(&format!("sqlite://{}?mode=rwc", url.path()))?);
        let pragmas = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";
        let pool = |size| Pool::new(&servers, size, Some(pragmas), SQLITE_WAIT_LIMIT);
        let migrated = async {
            let mut connection = servers.connect().await?;
            match lock {
                Some(_) => {
                    // It stays set. Two processes that set it at once would fail each other.
                    connection.execute("PRAGMA journal_mode = WAL").await?;
                    migrate(&mut connection).await
                }
                None => Ok(installation(&mut connection).await?),
            }
        };
        let installation = migrated
            .await
            .with_context(|| format!("cannot open {}", file.display()))?;
        // SQLite has one writer at a time, and the pool's queue is fairer than its busy loop.
        Ok(Self {
            installation,
            contexts: Default::default(),
            user_changes: Default::default(),
            groups: None,
            readers: pool(SQLITE_READERS),
            writers: pool(1),
            shares: Arc::new(Shares::new(SQLITE_SHARES)),
            needs_transactions: false,
            backend: Backend::Sqlite {
                _lock: lock,
                has_deleted: false.into(),
            },
        })
    }

    /// Lets SQLite fold its log into the database file.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

async fn connect(servers: &Servers) -> Result<AnyConnection, OpenError> {
    let connecting = tokio::time::timeout(CONNECT_LIMIT, servers.connect());
    match connecting.await {
        Err(_) => Err(OpenError::NotYet("no answer".into())),
        Ok(Err(sqlx::Error::Database(refusal))) if refusal.message().contains("unsupported startup parameter") => {
            Err(anyhow!(
                "PgBouncer refuses the connection ({}): add extra_float_digits to ignore_startup_parameters in pgbouncer.ini",
                refusal.message()
            )
            .into())
        }
        Ok(connected) => Ok(connected?),
    }
}

async fn installation(connection: &mut AnyConnection) -> sqlx::Result<String> {
    sqlx::query_scalar("SELECT id FROM installation")
        .fetch_one(connection)
        .await
}

fn postgres_servers(url: &str) -> Result<Servers, OpenError> {
    if !matches!(url.split_once("://"), Some(("postgres" | "postgresql", _))) {
        return Err(anyhow!("the database URL must start with postgres://").into());
    }
    Ok(Servers::new(url)?)
}

/// Brings the schema up to date, and returns the installation's id.
async fn migrate(connection: &mut AnyConnection) -> Result<String, OpenError> {
    let is_postgres = connection.backend_name() == <sqlx::Postgres as sqlx::Database>::NAME;
    let migrations = (1..)
        .zip(MIGRATIONS)
        .map(|(version, &(name, postgres, sqlite))| {
            let sql = SqlStr::from_static(if is_postgres { postgres } else { sqlite });
            Migration::new(version, name.into(), MigrationType::Simple, sql, false)
        });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    // An older release must start on a newer one's database, during a rollout or a rollback.
    migrator.set_locking(false).set_ignore_missing(true);

    let mut transaction = connection.begin().await?;
    if is_postgres {
        // Pods that start together take turns. This lock ends with its transaction, so it also
        // works through a pooler.
        let lock = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            SET LOCAL idle_in_transaction_session_timeout = 10000; SELECT pg_advisory_xact_lock(1668047223)";
        transaction.execute(lock).await?;
    }
    match migrator.run_direct(None, &mut *transaction, false).await {
        Err(MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _)) => Err(error)?,
        migrated => migrated.map_err(|error| anyhow!("cannot migrate the database: {error}"))?,
    }
    if is_postgres {
        let missing = grants::missing(&mut transaction).await?.join(" ");
        if !missing.is_empty() {
            let advice = format!("As the tables' owner, run: {missing}");
            return Err(anyhow!("the database role lacks grants. {advice}").into());
        }
    }
    let name = sqlx::query("INSERT INTO installation VALUES (1, $1) ON CONFLICT DO NOTHING")
        .bind(new_id());
    transaction.execute(name).await?;
    let installation = installation(&mut transaction).await?;
    transaction.commit().await?;
    Ok(installation)
}
