//! A TCP relay on loopback, which stands for a network that is slow or fails, or an ingress that ends TLS.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{PrivateCa, eventually};

/// In what may be a commit to Postgres: the command, or the change log's JSON in a statement that
/// commits itself, which a group escapes. Without the NUL, `READ COMMITTED` would match too.
const COMMIT_WORDS: [&[u8]; 3] = [b"COMMIT\0", br#"[{"type":""#, br#"[{\"type\":\""#];
/// The end of an answer from Postgres that leaves no transaction open.
const OUTSIDE_TRANSACTION: &[u8] = b"Z\0\0\0\x05I";
/// Reading pauses while this many reads of one direction wait for their delay to pass.
const MAX_DELAYED_READS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    ToServer,
    ToClient,
}

#[derive(Default)]
struct State {
    target: Option<String>,
    one_way_delay: Duration,
    losing: Option<Direction>,
    is_silent: bool,
    lost_bytes: usize,
    leaves_commits_unanswered: bool,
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

    /// Delays each direction by half of `round_trip`. Reading goes on meanwhile, so throughput stays.
    pub fn add_round_trip(&self, round_trip: Duration) {
        self.state.lock().one_way_delay = round_trip / 2;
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

    /// Closes each connection to Postgres in place of the answer to a commit.
    pub fn leave_commits_unanswered(&self, is_on: bool) {
        self.state.lock().leaves_commits_unanswered = is_on;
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
    let may_commit = AtomicBool::new(false);
    tokio::select! {
        ended = copy(from_client, to_server, Direction::ToServer, state, &may_commit) => ended,
        ended = copy(from_server, to_client, Direction::ToClient, state, &may_commit) => ended,
    }
}

async fn copy(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    direction: Direction,
    state: &Mutex<State>,
    may_commit: &AtomicBool,
) -> io::Result<()> {
    let (sender, mut delayed) = mpsc::channel(MAX_DELAYED_READS);
    let reading = async {
        read(from, sender, direction, state, may_commit).await;
        Ok(())
    };
    let writing = async {
        while let Some((due, bytes)) = delayed.recv().await {
            // A timer rounds up to the next millisecond, even when it is already due.
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to.write_all(&bytes).await?;
            to.flush().await?;
        }
        Ok(())
    };
    tokio::try_join!(biased; reading, writing).map(drop)
}

/// Queues the bytes that are to pass, each with the time at which it is due, until the connection ends.
async fn read(
    mut from: impl AsyncRead + Unpin,
    delayed: mpsc::Sender<(Instant, Vec<u8>)>,
    direction: Direction,
    state: &Mutex<State>,
    may_commit: &AtomicBool,
) {
    let mut buffer = Vec::with_capacity(64 * 1024);
    while let Ok(1..) = from.read_buf(&mut buffer).await {
        let State {
            one_way_delay,
            losing,
            is_silent,
            leaves_commits_unanswered,
            ..
        } = *state.lock();
        let is_said = |words: &[u8]| buffer.windows(words.len()).any(|bytes| bytes == words);
        if direction == Direction::ToServer {
            let is_commit = leaves_commits_unanswered && COMMIT_WORDS.into_iter().any(is_said);
            may_commit.store(is_commit, Ordering::Relaxed);
        } else if may_commit.load(Ordering::Relaxed) && buffer.ends_with(OUTSIDE_TRANSACTION) {
            break;
        }
        if is_silent || losing == Some(direction) {
            state.lock().lost_bytes += buffer.len();
        } else if let Ok(slot) = delayed.reserve().await {
            slot.send((Instant::now() + one_way_delay, buffer.clone()));
        }
        buffer.clear();
    }
}
