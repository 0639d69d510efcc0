//! Throwaway Postgres servers and databases.

use std::{
    fs::Permissions,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Command, Stdio},
    sync::LazyLock,
};

use nix::{
    sys::signal::Signal,
    unistd::{Uid, User},
};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::{Port, Process, eventually, process::find_program, scratch_dir, unique};

/// Debian keeps the server's programs off the PATH, in a folder per version.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter();
    let folders = versions.flatten().flatten().map(|it| it.path().join("bin"));
    let initdb = find_program("initdb", folders).canonicalize().unwrap();
    initdb.parent().unwrap().to_owned()
});

/// Postgres refuses to run as root.
static OTHER_USER: LazyLock<Option<User>> = LazyLock::new(|| {
    let nobody = || User::from_name("nobody").unwrap().expect("a user nobody");
    Uid::effective().is_root().then(nobody)
});

const SETTINGS: [&str; 6] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "max_connections=1000",
    "shared_buffers=64MB",
    "dynamic_shared_memory_type=mmap",
    // The tests kill processes, never the machine.
    "fsync=off",
];

const DURABLE_SETTINGS: [&str; 3] = ["fsync=on", "synchronous_commit=on", "shared_buffers=128MB"];

/// A server of its own, for a test that stops it. Other tests use [`fresh_database`].
pub struct Postgres {
    process: Option<Process>,
    port: Port,
    data: TempDir,
}

impl Postgres {
    fn without_data() -> Self {
        let server = Self {
            process: None,
            port: Port::reserve(),
            data: scratch_dir(),
        };
        if let Some(user) = &*OTHER_USER {
            chown(server.data.path(), Some(user.uid.as_raw()), None).unwrap();
        }
        server
    }

    /// Initialises a server that is not running yet.
    pub fn stopped() -> Self {
        let server = Self::without_data();
        let mut initdb = server.command("initdb");
        initdb.args(["--username=claw", "--auth=trust", "--no-sync"]);
        initdb.args(["--encoding=UTF8", "--locale=C"]);
        let output = initdb.output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "initdb failed: {complaint}");
        server
    }

    pub async fn running() -> Self {
        let mut server = Self::stopped();
        server.start().await;
        server
    }

    /// A server that flushes every commit to disk, as one in production does.
    pub async fn durable() -> Self {
        let mut server = Self::stopped();
        server.start_with(&DURABLE_SETTINGS).await;
        server
    }

    pub async fn start(&mut self) {
        self.start_with(&[]).await;
    }

    async fn start_with(&mut self, overrides: &[&str]) {
        let mut command = self.command("postgres");
        command.args(["-p", &self.port.number()]);
        let settings = SETTINGS.iter().chain(overrides);
        command.args(settings.flat_map(|setting| ["-c", setting]));
        let process = Process::spawn_ended_by(Signal::SIGQUIT, &mut command);
        eventually("Postgres to start", async || {
            assert!(process.is_running(), "Postgres ended");
            PgConnection::connect(&self.url()).await.is_ok()
        })
        .await;
        self.process = Some(process);
    }

    /// A running copy that follows this server, which from now on confirms a commit only once the copy has it.
    pub async fn synchronous_standby(&self) -> Self {
        let mut standby = Self::without_data();
        let mut copy = standby.command("pg_basebackup");
        copy.args([
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
            "--dbname",
            &self.url(),
        ]);
        assert!(copy.status().unwrap().success());
        std::fs::set_permissions(standby.data.path(), Permissions::from_mode(0o700)).unwrap();
        standby.start().await;
        self.set("synchronous_standby_names = '*'").await;
        let mut primary = PgConnection::connect(&self.url()).await.unwrap();
        eventually("the standby to be synchronous", async || {
            let select = sqlx::query("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'");
            select.fetch_optional(&mut primary).await.unwrap().is_some()
        })
        .await;
        standby
    }

    /// Changes a setting of the running server, for open connections too.
    pub async fn set(&self, setting: &str) {
        self.execute(&format!("ALTER SYSTEM SET {setting}")).await;
        self.execute("SELECT pg_reload_conf()").await;
    }

    pub async fn execute(&self, statement: &str) {
        let mut admin = PgConnection::connect(&self.url()).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(statement.to_owned()))
            .execute(&mut admin)
            .await
            .unwrap();
    }

    /// Stops as in a crash. The data stays for the next start.
    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn address(&self) -> String {
        self.port.address().to_string()
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    /// The URL of the server's first database.
    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    /// Returns its URL.
    pub async fn create_database(&self, name: &str) -> String {
        let mut admin = PgConnection::connect(&self.url()).await.unwrap();
        let create = AssertSqlSafe(format!("CREATE DATABASE {name}"));
        sqlx::raw_sql(create).execute(&mut admin).await.unwrap();
        admin.close().await.unwrap();
        self.url_of(name)
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://claw@{}/{database}", self.port.address())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(PROGRAMS.join(program));
        command.env_clear().env("LC_ALL", "C");
        command.arg("-D").arg(self.data.path());
        command.current_dir(self.data.path());
        if let Some(user) = &*OTHER_USER {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }
}

pub struct PgBouncer {
    _process: Process,
    port: Port,
    _folder: TempDir,
}

impl PgBouncer {
    /// Transaction mode, with a pool so small that clients do share connections.
    pub const USUAL: &str = "pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
ignore_startup_parameters = extra_float_digits";

    pub async fn in_front_of(server: &Postgres, settings: &str) -> Self {
        let (port, folder) = (Port::reserve(), scratch_dir());
        let settings = format!(
            "[databases]
postgres = host=127.0.0.1 port={} user=claw
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {}
unix_socket_dir =
auth_type = any
{settings}
",
            server.port.number(),
            port.number(),
        );
        let file = folder.path().join("pgbouncer.ini");
        std::fs::write(&file, settings).unwrap();
        let mut command = Command::new(find_program("pgbouncer", ["/usr/sbin".into()]));
        if let Some(user) = &*OTHER_USER {
            chown(folder.path(), Some(user.uid.as_raw()), None).unwrap();
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        let process = Process::spawn(command.arg(file));
        process.prints("process up").await;
        Self {
            _process: process,
            port,
            _folder: folder,
        }
    }

    pub fn url(&self) -> String {
        format!("postgres://claw@{}/postgres", self.port.address())
    }
}

/// An empty database, which is dropped with this value.
pub struct Database {
    server: &'static Postgres,
    name: String,
    url: String,
}

/// Creates a database on the one server that all tests of this process share.
pub async fn fresh_database() -> Database {
    static SHARED: OnceCell<Postgres> = OnceCell::const_new();
    let server = SHARED.get_or_init(Postgres::running).await;
    let name = unique("test");
    Database {
        server,
        url: server.create_database(&name).await,
        name,
    }
}

impl Database {
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // If this fails, the database goes with the server at the end of the run.
        let _ = Command::new(PROGRAMS.join("dropdb"))
            .args([
                "--force",
                "--maintenance-db",
                &self.server.url(),
                &self.name,
            ])
            .stderr(Stdio::null())
            .status();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_database_goes_with_its_guard() {
        let database = fresh_database().await;
        let url = database.url().to_owned();
        let _open = PgConnection::connect(&url).await.unwrap();
        drop(database);
        assert!(PgConnection::connect(&url).await.is_err());
    }
}
