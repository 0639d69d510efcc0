//! A TCP relay on loopback, which stands for a network that fails or an ingress that ends TLS.

use std::{io, net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{PrivateCa, eventually};

/// How a commit reaches Postgres. Without the NUL, `READ COMMITTED` would match too.
pub const COMMIT: &[u8] = b"COMMIT\0";

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    ToServer,
    ToClient,
}

#[derive(Default)]
struct State {
    target: Option<String>,
    losing: Option<Direction>,
    is_silent: bool,
    lost_bytes: usize,
    last_words: Option<&'static [u8]>,
    connections: CancellationToken,
}

pub struct Relay {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _listener: AbortOnDropHandle<()>,
}

impl Relay {
    /// `target` is a `host:port`.
    pub async fn to(target: &str) -> Self {
        Self::start(target, None).await
    }

    /// Speaks TLS to its clients, with the authority's server certificate.
    pub async fn with_tls(target: &str, authority: &PrivateCa) -> Self {
        Self::start(target, Some(authority.acceptor())).await
    }

    async fn start(target: &str, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let relay = Self {
            address: listener.local_addr().unwrap(),
            state,
            _listener: AbortOnDropHandle::new(tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    let until_cut = shared.lock().connections.clone();
                    let serve = serve(client, tls.clone(), shared.clone());
                    tokio::spawn(until_cut.run_until_cancelled_owned(serve));
                }
            })),
        };
        relay.open(target);
        relay
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Discards the bytes that go one way, and keeps the connections open.
    pub fn lose(&self, direction: Direction) {
        let mut state = self.state.lock();
        (state.losing, state.lost_bytes) = (Some(direction), 0);
    }

    /// Discards the bytes that go either way, until [`Self::cut`].
    pub fn silence(&self) {
        self.state.lock().is_silent = true;
    }

    /// Closes each connection as soon as its client has said `words`, which the server still gets.
    pub fn hang_up_after(&self, words: Option<&'static [u8]>) {
        self.state.lock().last_words = words;
    }

    pub async fn has_lost_bytes(&self) {
        eventually("bytes to be lost", async || {
            self.state.lock().lost_bytes > 0
        })
        .await;
    }

    /// Closes every connection, and each new one until [`Self::open`].
    pub fn cut(&self) {
        std::mem::take(&mut *self.state.lock()).connections.cancel();
    }

    /// Leads new connections to `target`.
    pub fn open(&self, target: &str) {
        self.state.lock().target = Some(target.into());
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
    }
}

async fn serve(
    client: TcpStream,
    tls: Option<TlsAcceptor>,
    state: Arc<Mutex<State>>,
) -> io::Result<()> {
    let target = state.lock().target.clone();
    let server = TcpStream::connect(target.ok_or(io::ErrorKind::NotConnected)?).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    match tls {
        Some(tls) => join(tls.accept(client).await?, server, &state).await,
        None => join(client, server, &state).await,
    }
}

async fn join(
    client: impl AsyncRead + AsyncWrite,
    mut server: TcpStream,
    state: &Mutex<State>,
) -> io::Result<()> {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, to_server) = server.split();
    tokio::select! {
        ended = copy(from_client, to_server, Direction::ToServer, state) => ended,
        ended = copy(from_server, to_client, Direction::ToClient, state) => ended,
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    direction: Direction,
    state: &Mutex<State>,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(64 * 1024);
    while from.read_buf(&mut buffer).await? > 0 {
        let State {
            losing,
            is_silent,
            last_words,
            ..
        } = *state.lock();
        if is_silent || losing == Some(direction) {
            state.lock().lost_bytes += buffer.len();
        } else {
            to.write_all(&buffer).await?;
            to.flush().await?;
        }
        let is_said = |words: &[u8]| buffer.windows(words.len()).any(|bytes| bytes == words);
        if direction == Direction::ToServer && last_words.is_some_and(is_said) {
            break;
        }
        buffer.clear();
    }
    Ok(())
}
