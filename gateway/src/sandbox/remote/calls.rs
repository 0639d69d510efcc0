//! What a gateway asks of a sandbox pod, after the handshake.

use std::collections::HashMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::sandbox::runner::{CopyId, Request};

/// Raise it with any change to these types or to the runner's messages.
pub const VERSION: u32 = 1;

pub type Answer<T> = Result<T, String>;

/// The first message of a connection.
#[derive(Serialize, Deserialize)]
pub enum Purpose {
    /// Answered with [`Leased`]. Calls follow, one at a time.
    Lease(CopyId),
    /// Answered when this lease's command opens a socket. The rest is that socket's bytes.
    Accept { lease: u64 },
    /// Removes this tenant's idle copies. It has no answer.
    Forget { tenant: String },
}

#[derive(Serialize, Deserialize)]
pub struct Leased {
    pub id: u64,
    pub mark: Option<String>,
    /// The port in the sandbox pod that leads to the gateway's proxy.
    pub proxy: SocketAddr,
}

/// Each stands for a method of the runner's lease.
#[derive(Serialize, Deserialize)]
pub enum Call {
    Reserve {
        files: u64,
        bytes: u64,
    },
    SetMark(String),
    ReduceTo(HashMap<String, String>),
    /// The file's chunks follow.
    Add {
        path: String,
        version: String,
        updated_at: i64,
    },
    AddGitFolders,
    /// The output's chunks come before the answer.
    Run(Box<Request>),
    /// It has no answer, and may arrive after the command has ended.
    Stop,
    Changes,
    /// One chunk follows an `Ok`. Only a file's last chunk is not full.
    Read {
        path: String,
        offset: u64,
    },
    Release(HashMap<String, String>),
}
