//! The ports and signals of a command that serves.

use std::net::SocketAddr;

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Large enough for all the clients of a failed pod to reconnect at once.
const LISTEN_BACKLOG: u32 = 16_384;

/// The first SIGTERM or SIGINT starts the drain, and a second ends its grace period.
pub fn watch_signals() -> anyhow::Result<(CancellationToken, CancellationToken)> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stages = [CancellationToken::new(), CancellationToken::new()];
    let watched = stages.clone();
    tokio::spawn(async move {
        for stage in watched {
            tokio::select! {
                _ = terminate.recv() => stage.cancel(),
                _ = interrupt.recv() => stage.cancel(),
            }
        }
    });
    Ok(stages.into())
}

pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    // Each client takes a descriptor, and the usual soft limit is 1,024.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket
        .bind(address)
        .and_then(|()| socket.listen(LISTEN_BACKLOG))
        .with_context(|| format!("cannot listen on {address}"))
}
