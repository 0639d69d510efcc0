//! The gateway's end of a lease in a sandbox pod.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::calls::{Answer, Call, Leased, Purpose};
use super::frames::{CHUNK_BYTES, chunks, receive, receive_frame, send, send_frame, watch_peer};
use super::handshake::{Token, connect};
use crate::confine::{Ending, copy_output};
use crate::sandbox::runner::{Change, CopyId, Request};

/// For a pod whose machine answers, and whose program does not.
const ANSWER_WAIT: Duration = Duration::from_secs(120);

/// If it is dropped, the pod stops the command and removes the copy.
pub struct RemoteLease {
    link: Link,
    address: SocketAddr,
    token: Token,
    leased: Leased,
}

/// It is empty once an exchange has failed or was dropped, since the next frame could be anything.
#[derive(Clone)]
struct Link(Arc<Mutex<Option<TcpStream>>>);

impl RemoteLease {
    pub async fn open(address: SocketAddr, token: Token, id: CopyId) -> io::Result<Self> {
        let mut stream = connect(address, &token).await?;
        watch_peer(&stream)?;
        send(&mut stream, &Purpose::Lease(id)).await?;
        let answer: Answer<Leased> = timeout(ANSWER_WAIT, receive(&mut stream)).await??;
        Ok(Self {
            leased: answer.map_err(io::Error::other)?,
            link: Link(Arc::new(Mutex::new(Some(stream)))),
            address,
            token,
        })
    }

    /// The mark that the copy had when it was leased.
    pub fn mark(&self) -> Option<String> {
        self.leased.mark.clone()
    }

    pub async fn reserve(&self, files: u64, bytes: u64) -> io::Result<()> {
        self.link.call(Call::Reserve { files, bytes }).await
    }

    pub async fn set_mark(&self, mark: String) -> io::Result<()> {
        self.link.call(Call::SetMark(mark)).await
    }

    pub async fn reduce_to(&self, wanted: HashMap<String, String>) -> io::Result<Vec<String>> {
        self.link.call(Call::ReduceTo(wanted)).await
    }

    pub async fn add(
        &self,
        path: String,
        version: String,
        updated_at: i64,
        content: impl Stream<Item = io::Result<Bytes>> + Unpin,
    ) -> io::Result<()> {
        let call = Call::Add {
            path,
            version,
            updated_at,
        };
        self.link
            .exchange(ANSWER_WAIT, move |stream| add(stream, call, content))
            .await
    }

    pub async fn add_git_folders(&self) -> io::Result<()> {
        self.link.call(Call::AddGitFolders).await
    }

    /// Where the supervisor connects, and those connections. One is fetched only when it is asked for,
    /// so the others wait in the sandbox pod.
    pub fn proxy_port(&self) -> (SocketAddr, BoxStream<'static, io::Result<TcpStream>>) {
        let (address, lease) = (self.address, self.leased.id);
        let incoming = stream::unfold(self.token.clone(), move |token| async move {
            let accepted = accept(address, &token, lease).await;
            Some((accepted, token))
        });
        (self.leased.proxy, incoming.boxed())
    }

    pub async fn run(
        &self,
        request: Request,
        stop: &CancellationToken,
        on_output: impl FnMut(&str),
    ) -> io::Result<Ending> {
        let (wait, stop) = (request.time_limit + ANSWER_WAIT, stop.clone());
        self.link
            .exchange(wait, move |stream| run(stream, request, stop, on_output))
            .await
    }

    pub async fn changes(&self) -> io::Result<Vec<Change>> {
        self.link.call(Call::Changes).await
    }

    pub fn read(&self, path: &str) -> BoxStream<'static, io::Result<Bytes>> {
        let (link, path) = (self.link.clone(), path.to_owned());
        let content = stream::try_unfold(Some(0), move |offset: Option<u64>| {
            let (link, path) = (link.clone(), path.clone());
            async move {
                let Some(offset) = offset else {
                    return io::Result::Ok(None);
                };
                // In a task of its own, so that a reader that pauses or leaves does not hold up the other files.
                let chunk = tokio::spawn(link.read(Call::Read { path, offset })).await??;
                let next = (chunk.len() == CHUNK_BYTES).then_some(offset + CHUNK_BYTES as u64);
                Ok((!chunk.is_empty()).then_some((Bytes::from(chunk), next)))
            }
        });
        content.boxed()
    }

    /// It waits for the answer, so that the next command finds the copy. A failure costs only the copy.
    pub async fn release(self, saved: HashMap<String, String>) {
        let _ = self.link.call::<()>(Call::Release(saved)).await;
    }
}

/// The connection, ready for the next call, and the pod's answer.
type Exchanged<T> = io::Result<(TcpStream, Answer<T>)>;

impl Link {
    async fn exchange<T, F>(
        &self,
        wait: Duration,
        work: impl FnOnce(TcpStream) -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = Exchanged<T>>,
    {
        const LOST: &str = "its sandbox pod was lost";
        let mut slot = self.0.lock().await;
        let stream = slot.take().ok_or_else(|| io::Error::other(LOST))?;
        match timeout(wait, work(stream))
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
        {
            Ok((stream, answer)) => {
                *slot = Some(stream);
                answer.map_err(io::Error::other)
            }
            Err(error) => {
                tracing::warn!("the connection to a sandbox pod failed: {error}");
                Err(io::Error::other(LOST))
            }
        }
    }

    async fn call<T: DeserializeOwned>(&self, call: Call) -> io::Result<T> {
        self.exchange(ANSWER_WAIT, move |stream| ask::<T>(stream, call))
            .await
    }

    async fn read(self, call: Call) -> io::Result<Vec<u8>> {
        self.exchange(ANSWER_WAIT, move |stream| read(stream, call))
            .await
    }
}

async fn ask<T: DeserializeOwned>(mut stream: TcpStream, call: Call) -> Exchanged<T> {
    send(&mut stream, &call).await?;
    let answer = receive(&mut stream).await?;
    Ok((stream, answer))
}

async fn read(stream: TcpStream, call: Call) -> Exchanged<Vec<u8>> {
    let (mut stream, answer) = ask::<()>(stream, call).await?;
    let chunk = match answer {
        Ok(()) => Ok(receive_frame(&mut stream, CHUNK_BYTES).await?),
        Err(why) => Err(why),
    };
    Ok((stream, chunk))
}

async fn add(
    mut stream: TcpStream,
    call: Call,
    mut content: impl Stream<Item = io::Result<Bytes>> + Unpin,
) -> Exchanged<()> {
    send(&mut stream, &call).await?;
    while let Some(next) = content.next().await {
        let mut bytes = match next {
            Ok(bytes) => bytes,
            Err(error) => {
                // The pod must not take a part for the whole file.
                stream.shutdown().await?;
                return Ok((stream, Err(error.to_string())));
            }
        };
        while !bytes.is_empty() {
            let chunk = bytes.split_to(bytes.len().min(CHUNK_BYTES));
            send_frame(&mut stream, &chunk).await?;
        }
    }
    send_frame(&mut stream, &[]).await?;
    let answer = receive(&mut stream).await?;
    Ok((stream, answer))
}

async fn run(
    mut stream: TcpStream,
    request: Request,
    stop: CancellationToken,
    on_output: impl FnMut(&str),
) -> Exchanged<Ending> {
    send(&mut stream, &Call::Run(Box::new(request))).await?;
    let answer = {
        let (mut from, mut to) = stream.split();
        let receiving = async {
            copy_output(StreamReader::new(chunks(&mut from)), on_output).await;
            receive::<Answer<Ending>>(&mut from).await
        };
        let stopping = async {
            stop.cancelled().await;
            // If this fails, so does the receiving.
            let _ = send(&mut to, &Call::Stop).await;
            sleep(ANSWER_WAIT).await;
        };
        tokio::select! {
            answer = receiving => answer?,
            () = stopping => return Err(ErrorKind::TimedOut.into()),
        }
    };
    Ok((stream, answer))
}

async fn accept(address: SocketAddr, token: &Token, lease: u64) -> io::Result<TcpStream> {
    let mut stream = connect(address, token).await?;
    send(&mut stream, &Purpose::Accept { lease }).await?;
    let answer: Answer<()> = receive(&mut stream).await?;
    answer.map_err(io::Error::other)?;
    Ok(stream)
}
