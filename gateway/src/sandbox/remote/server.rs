//! A sandbox pod: lends its runner to the gateway's pods.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, duplex};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::ChildStderr;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::calls::{Answer, Call, Leased, Purpose};
use super::frames::{CHUNK_BYTES, chunks, receive, send, send_frame, watch_peer};
use super::handshake::{Token, admit};
use crate::confine::Ending;
use crate::sandbox::runner::{CopyId, Lease, Limits, Request, Runner};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub struct Server {
    runner: Arc<Runner>,
    token: Token,
    leases: TaskTracker,
    /// By the id of their lease.
    ports: Mutex<HashMap<u64, Arc<ProxyPort>>>,
}

/// Where the sockets of one command wait for the gateway.
struct ProxyPort {
    listener: TcpListener,
    closed: CancellationToken,
}

impl Server {
    pub fn new(token: Token, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            runner: Runner::new(limits),
            token,
            leases: TaskTracker::new(),
            ports: Mutex::default(),
        })
    }

    /// It must go on during a drain, because running commands need new connections for the proxy.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                // The gateway reports a connection that fails.
                Ok((stream, _)) => drop(tokio::spawn(self.clone().serve_connection(stream))),
                Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }

    /// Refuses new leases, and waits for the others to end.
    pub async fn drain(&self) {
        self.leases.close();
        tracing::info!("draining {} commands", self.leases.len());
        self.leases.wait().await;
    }

    async fn serve_connection(self: Arc<Self>, mut stream: TcpStream) -> io::Result<()> {
        if !admit(&mut stream, &self.token).await? {
            tracing::warn!("refused a peer that has another CLAW_SANDBOX_TOKEN");
            return Ok(());
        }
        let purpose: Purpose = receive(&mut stream).await?;
        match purpose {
            Purpose::Lease(id) => self.lend(stream, id).await,
            Purpose::Forget { tenant } => {
                self.runner.forget(&tenant);
                Ok(())
            }
            Purpose::Accept { lease } => {
                let port = self.ports.lock().get(&lease).cloned();
                let port = port.ok_or(io::ErrorKind::NotFound)?;
                let relaying = relay(stream, &port.listener);
                port.closed
                    .run_until_cancelled(relaying)
                    .await
                    .unwrap_or(Ok(()))
            }
        }
    }

    async fn lend(&self, mut stream: TcpStream, copy_id: CopyId) -> io::Result<()> {
        let _counted = self.leases.token();
        watch_peer(&stream)?;
        let (lease, listener) = match self.open(copy_id).await {
            Ok(opened) => opened,
            Err(error) => return answer::<()>(&mut stream, Err(error)).await,
        };
        let (id, closed) = (fastrand::u64(..), CancellationToken::new());
        let leased = Leased {
            id,
            mark: lease.mark(),
            proxy: listener.local_addr()?,
        };
        let _close_when_dropped = closed.clone().drop_guard();
        self.ports
            .lock()
            .insert(id, Arc::new(ProxyPort { listener, closed }));
        let _remove_when_dropped = scopeguard::guard((), |()| drop(self.ports.lock().remove(&id)));
        answer(&mut stream, Ok(leased)).await?;
        follow_calls(&mut stream, lease).await
    }

    async fn open(&self, copy_id: CopyId) -> io::Result<(Lease, TcpListener)> {
        if self.leases.is_closed() {
            return Err(io::Error::other("it is stopping"));
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok((self.runner.lease(copy_id).await?, listener))
    }
}

/// Returns when the lease is over.
async fn follow_calls(stream: &mut TcpStream, mut lease: Lease) -> io::Result<()> {
    loop {
        let call: Call = receive(stream).await?;
        match call {
            Call::Reserve { files, bytes } => answer(stream, lease.reserve(files, bytes)).await?,
            Call::SetMark(mark) => {
                lease.set_mark(mark);
                answer(stream, Ok(())).await?;
            }
            Call::ReduceTo(wanted) => answer(stream, lease.reduce_to(wanted).await).await?,
            Call::Add {
                path,
                version,
                updated_at,
            } => {
                let mut content = chunks(&mut *stream);
                let added = lease.add(path, version, updated_at, &mut content).await;
                // The gateway reads the answer only when it has sent the whole file.
                while content.next().await.is_some() {}
                drop(content);
                answer(stream, added).await?;
            }
            Call::AddGitFolders => answer(stream, lease.add_git_folders().await).await?,
            Call::Run(request) => {
                let ending = run(stream, &lease, *request).await;
                answer(stream, ending).await?;
            }
            Call::Stop => {}
            Call::Changes => answer(stream, lease.changes().await).await?,
            Call::Read { path, offset } => match lease.read_at(path, offset, CHUNK_BYTES).await {
                Ok(chunk) => {
                    answer(stream, Ok(())).await?;
                    send_frame(stream, &chunk).await?;
                }
                Err(error) => answer::<()>(stream, Err(error)).await?,
            },
            Call::Release(saved) => {
                lease.release(saved).await;
                return answer(stream, Ok(())).await;
            }
        }
    }
}

async fn answer<T: Serialize>(stream: &mut TcpStream, result: io::Result<T>) -> io::Result<()> {
    let answer: Answer<T> = result.map_err(|error| error.to_string());
    send(stream, &answer).await
}

/// A command that writes faster than the gateway reads is held up, and its limits still apply meanwhile.
async fn run(stream: &mut TcpStream, lease: &Lease, request: Request) -> io::Result<Ending> {
    let (mut from, mut to) = stream.split();
    let (mut sink, mut output) = duplex(CHUNK_BYTES);
    let stop = CancellationToken::new();
    let running = lease.run(request, &stop, move |mut pipe: ChildStderr| async move {
        let _ = copy(&mut pipe, &mut sink).await;
    });
    let sending = async move {
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            let count = output.read(&mut chunk).await.unwrap_or(0);
            if send_frame(&mut to, &chunk[..count]).await.is_err() || count == 0 {
                return;
            }
        }
    };
    // Only `Stop` or the end of the connection can come now.
    let watching = async {
        let mut byte = [0];
        let _ = from.peek(&mut byte).await;
        stop.cancel();
        std::future::pending::<io::Result<Ending>>().await
    };
    tokio::select! {
        ending = async { tokio::join!(running, sending).0 } => ending,
        never = watching => never,
    }
}

/// It ends when the proxy closes, so a command holds no more of these than the proxy allows it.
async fn relay(mut gateway: TcpStream, listener: &TcpListener) -> io::Result<()> {
    let (mut command, _) = listener.accept().await?;
    command.set_nodelay(true)?;
    answer(&mut gateway, Ok(())).await?;
    let (mut from_gateway, mut to_gateway) = gateway.split();
    let (mut from_command, mut to_command) = command.split();
    let sending = async {
        let _ = copy(&mut from_command, &mut to_gateway).await;
        let _ = to_gateway.shutdown().await;
        std::future::pending::<io::Result<()>>().await
    };
    tokio::select! {
        received = copy(&mut from_gateway, &mut to_command) => received.map(drop),
        never = sending => never,
    }
}
