//! Connecting and migrating.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context as _, anyhow, bail, ensure};
use sqlx::any::AnyConnectOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, ConnectOptions, Connection, Executor, Row, SqlStr};

use super::pool::{CONNECT_LIMIT, Pool};
use super::{Backend, Store, grants, late_lock, pooler};
use crate::transcript::new_id;

/// Name, Postgres and SQLite. A released migration is never edited, and a new one only adds.
const MIGRATIONS: &[(&str, &str, &str)] = &[
    (
        "sessions",
        include_str!("../../migrations/postgres/0001_sessions.sql"),
        include_str!("../../migrations/sqlite/0001_sessions.sql"),
    ),
    (
        "session creators",
        include_str!("../../migrations/postgres/0002_session_creators.sql"),
        include_str!("../../migrations/sqlite/0002_session_creators.sql"),
    ),
    (
        "search and uploads",
        include_str!("../../migrations/postgres/0003_search_and_uploads.sql"),
        include_str!("../../migrations/sqlite/0003_search_and_uploads.sql"),
    ),
];

const POSTGRES_CONNECTIONS: usize = 10;
const CACHE_CAPACITY: &str = "statement-cache-capacity";
const SQLITE_FILE: &str = "gateway.sqlite";
const SQLITE_READERS: usize = 4;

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
        let code = error.as_database_error().and_then(|error| error.code());
        // Bad credentials, an unknown database or schema, missing rights, a table in our way.
        let refused =
            code.is_some_and(|code| matches!(code.get(..2), Some("28" | "3D" | "3F" | "42")));
        if refused || matches!(error, sqlx::Error::Configuration(_)) {
            // The whole error ends with a line of Postgres's source code.
            let cause = error
                .as_database_error()
                .map_or_else(|| error.to_string(), |it| it.message().to_owned());
            Self::Fatal(anyhow!("cannot use the database: {cause}"))
        } else {
            Self::NotYet(error.to_string())
        }
    }
}

impl Store {
    pub async fn open_postgres(url: &str) -> Result<Self, OpenError> {
        if !matches!(url.split_once("://"), Some(("postgres" | "postgresql", _))) {
            return Err(anyhow!("the database URL must start with postgres://").into());
        }
        let mut options = connect_options(url)?;
        let mut connection = connect(&options).await?;
        if cache_capacity(&options).is_none() {
            let mut second = connect(&options).await?;
            let is_pooled = pooler::shares_servers(&mut connection, &mut second).await?;
            let _ = second.close().await;
            if is_pooled {
                tracing::info!(
                    "the database is behind a pooler in transaction mode, such as PgBouncer, so no statement is kept prepared"
                );
                options
                    .database_url
                    .query_pairs_mut()
                    .append_pair(CACHE_CAPACITY, "0");
                let _ = connection.close().await;
                connection = connect(&options).await?;
            }
        }
        // Pods that start together take turns. This lock ends with its transaction, so it also
        // works through a pooler.
        let lock = "SET LOCAL idle_in_transaction_session_timeout = 10000; SELECT pg_advisory_xact_lock(1668047223)";
        let installation =
            migrate(&mut connection, Some(lock), |(_, postgres, _)| postgres).await?;
        let reads_in_transactions =
            cache_capacity(&options).is_some_and(|capacity| capacity == "0");
        let locks_late = !reads_in_transactions && late_lock::is_possible(&mut connection).await?;
        let _ = connection.close().await;

        let pool = |size| Pool::new(&options, size, None);
        let shared = pool(POSTGRES_CONNECTIONS);
        Ok(Self {
            installation,
            contexts: Default::default(),
            reserved_runs: Default::default(),
            readers: shared.clone(),
            writers: shared,
            backend: Backend::Postgres {
                membership: pool(1),
                reads_in_transactions,
                locks_late,
            },
        })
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
        let applied: i64 = store.read().await?.only_row(applied).await?.try_get(0)?;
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
        let options = connect_options(&format!("sqlite://{}?mode=rwc", url.path()))?;
        let pragmas = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";
        let pool = |size| Pool::new(&options, size, Some(pragmas));
        let migrated = async {
            let mut connection = options.connect().await?;
            match lock {
                Some(_) => {
                    // It stays set. Two processes that set it at once would fail each other.
                    connection.execute("PRAGMA journal_mode = WAL").await?;
                    migrate(&mut connection, None, |(_, _, sqlite)| sqlite).await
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
            reserved_runs: Default::default(),
            readers: pool(SQLITE_READERS),
            writers: pool(1),
            backend: Backend::Sqlite { _lock: lock },
        })
    }

    /// Lets SQLite fold its log into the database file.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

async fn connect(options: &AnyConnectOptions) -> Result<AnyConnection, OpenError> {
    let connecting = tokio::time::timeout(CONNECT_LIMIT, options.connect());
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

fn cache_capacity(options: &AnyConnectOptions) -> Option<String> {
    let mut parameters = options.database_url.query_pairs();
    parameters.find_map(|(name, value)| (name == CACHE_CAPACITY).then(|| value.into_owned()))
}

async fn installation(connection: &mut AnyConnection) -> sqlx::Result<String> {
    sqlx::query_scalar("SELECT id FROM installation")
        .fetch_one(connection)
        .await
}

fn connect_options(url: &str) -> Result<AnyConnectOptions, OpenError> {
    sqlx::any::install_default_drivers();
    Ok(url
        .parse::<AnyConnectOptions>()?
        .disable_statement_logging())
}

/// Brings the schema up to date, and returns the installation's id.
async fn migrate(
    connection: &mut AnyConnection,
    lock: Option<&'static str>,
    dialect: fn((&'static str, &'static str, &'static str)) -> &'static str,
) -> Result<String, OpenError> {
    let migrations = MIGRATIONS.iter().zip(1..).map(|(&migration, version)| {
        Migration::new(
            version,
            migration.0.into(),
            MigrationType::Simple,
            SqlStr::from_static(dialect(migration)),
            false,
        )
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    // An older release must start on a newer one's database, during a rollout or a rollback.
    migrator.set_locking(false).set_ignore_missing(true);

    let mut transaction = connection.begin().await?;
    if let Some(lock) = lock {
        transaction.execute(lock).await?;
    }
    migrator
        .run_direct(None, &mut *transaction, false)
        .await
        .map_err(|error| match error {
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => {
                OpenError::from(error)
            }
            error => anyhow!("cannot migrate the database: {error}").into(),
        })?;
    if transaction.backend_name() == <sqlx::Postgres as sqlx::Database>::NAME {
        let missing = grants::missing(&mut transaction).await?;
        if !missing.is_empty() {
            let statements = missing.join(" ");
            return Err(anyhow!(
                "the database role lacks grants. As the tables' owner, run: {statements}"
            )
            .into());
        }
    }
    let name = sqlx::query("INSERT INTO installation VALUES (1, $1) ON CONFLICT DO NOTHING")
        .bind(new_id());
    transaction.execute(name).await?;
    let installation = installation(&mut transaction).await?;
    transaction.commit().await?;
    Ok(installation)
}
