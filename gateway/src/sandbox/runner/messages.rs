//! What a runner is told, and what it answers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::confine::{ProxyAccess, Usage};

const DEFAULT_DISK_BYTES: u64 = 8 << 30;
const MAX_TASKS: u64 = 4096;

/// For all of a runner's commands together, and for those of one tenant.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub total: Usage,
    pub share: Usage,
}

impl Limits {
    pub fn new(memory_bytes: u64, disk_bytes: Option<u64>) -> Self {
        let total = Usage {
            memory_bytes,
            disk_bytes: disk_bytes.unwrap_or(DEFAULT_DISK_BYTES),
            tasks: MAX_TASKS,
        };
        let share = Usage {
            memory_bytes: total.memory_bytes / 4 * 3,
            disk_bytes: total.disk_bytes / 2,
            tasks: total.tasks / 2,
        };
        Self { total, share }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CopyId {
    pub tenant: String,
    pub agent: String,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub script: String,
    pub variables: BTreeMap<String, String>,
    pub time_limit: Duration,
    pub paths: Paths,
    pub network: Network,
}

/// As the settings spell them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Paths {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub written_by_any_agent: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Network {
    pub proxy: ProxyAccess,
    /// The certificate, as PEM, that signs for the hosts whose requests the proxy opens.
    pub authority: Option<String>,
}

/// What a command has done at a path. `base` is the version that the copy had there.
#[derive(Serialize, Deserialize)]
pub enum Change {
    /// It is removed from the copy, unless it is then said to be saved.
    Written {
        path: String,
        base: Option<String>,
        bytes: u64,
    },
    Deleted {
        path: String,
        base: String,
    },
    /// A link, a special file, or a name that is not UTF-8. It has been removed.
    Unsupported {
        path: String,
        is_regular_file: bool,
    },
}
