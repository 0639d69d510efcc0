//! What a supervisor is told, and what it reports. Each is one line of JSON.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The subcommand of the process that watches one command.
pub const SUPERVISE: &str = "supervise-command";

/// Sent after the order, this byte kills the command at once.
pub const KILL: u8 = b'k';
/// This one sends it TERM first, as the end of input does.
pub const STOP: u8 = b's';

/// Where a command sees its proxy. Nothing need listen there: the supervisor makes the connections.
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 3128);

/// No path has a link in it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub script: String,
    pub variables: BTreeMap<String, String>,
    pub working_folder: PathBuf,
    pub temporary_folder: PathBuf,
    pub write_paths: Vec<PathBuf>,
    pub read_paths: Vec<PathBuf>,
    /// These stay closed although they are below a path that may be read.
    pub private_paths: Vec<PathBuf>,
    pub max_file_bytes: u64,
}

impl Job {
    /// The command may write here, and it counts as its disk use.
    pub fn own_folders(&self) -> Vec<PathBuf> {
        vec![self.working_folder.clone(), self.temporary_folder.clone()]
    }
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub job: Job,
    /// It stays with the supervisor.
    pub proxy: ProxyAccess,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ProxyAccess {
    pub address: SocketAddr,
    /// The first bytes of each connection. The command never has them.
    pub password: String,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Uses(Usage),
    Ended(Ending),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    /// Processes and threads.
    pub tasks: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    /// The sandbox ended it, or could not run it. The text completes "The command failed: ".
    Failed(String),
}
