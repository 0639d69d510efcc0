//! Where commands run: beside the gateway, or in sandbox pods. `runner/lease.rs` describes the methods.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::remote::{Pods, RemoteLease};
use super::runner::{self, Change, CopyId, Request, Runner};
use crate::confine::{Ending, copy_output};

#[derive(Clone)]
pub enum Place {
    Local(Arc<Runner>),
    Remote(Pods),
}

pub enum Lease {
    Local(runner::Lease),
    Remote(RemoteLease),
}

impl Place {
    pub async fn lease(&self, id: CopyId) -> io::Result<Lease> {
        match self {
            Self::Local(runner) => runner.lease(id).await.map(Lease::Local),
            Self::Remote(pods) => pods.lease(id).await.map(Lease::Remote),
        }
    }
}

impl Lease {
    pub async fn reserve(&mut self, files: u64, bytes: u64) -> io::Result<()> {
        match self {
            Self::Local(it) => it.reserve(files, bytes),
            Self::Remote(it) => it.reserve(files, bytes).await,
        }
    }

    pub fn mark(&self) -> Option<String> {
        match self {
            Self::Local(it) => it.mark(),
            Self::Remote(it) => it.mark(),
        }
    }

    pub async fn set_mark(&self, mark: String) -> io::Result<()> {
        match self {
            Self::Local(it) => it.set_mark(mark),
            Self::Remote(it) => it.set_mark(mark).await?,
        }
        Ok(())
    }

    pub async fn reduce_to(&self, wanted: HashMap<String, String>) -> io::Result<Vec<String>> {
        match self {
            Self::Local(it) => it.reduce_to(wanted).await,
            Self::Remote(it) => it.reduce_to(wanted).await,
        }
    }

    pub async fn add(
        &self,
        path: String,
        version: String,
        updated_at: i64,
        content: impl Stream<Item = io::Result<Bytes>> + Unpin,
    ) -> io::Result<()> {
        match self {
            Self::Local(it) => it.add(path, version, updated_at, content).await,
            Self::Remote(it) => it.add(path, version, updated_at, content).await,
        }
    }

    pub async fn add_git_folders(&self) -> io::Result<()> {
        match self {
            Self::Local(it) => it.add_git_folders().await,
            Self::Remote(it) => it.add_git_folders().await,
        }
    }

    /// A loopback port beside the command, and the connections to it.
    pub async fn proxy_port(
        &self,
    ) -> io::Result<(SocketAddr, BoxStream<'static, io::Result<TcpStream>>)> {
        if let Self::Remote(it) = self {
            return Ok(it.proxy_port());
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let incoming = stream::unfold(listener, |listener| async move {
            let accepted = listener.accept().await;
            Some((accepted.map(|(stream, _)| stream), listener))
        });
        Ok((address, incoming.boxed()))
    }

    pub async fn run(
        &self,
        request: Request,
        stop: &CancellationToken,
        on_output: impl FnMut(&str),
    ) -> io::Result<Ending> {
        match self {
            Self::Local(it) => {
                it.run(request, stop, move |pipe| copy_output(pipe, on_output))
                    .await
            }
            Self::Remote(it) => it.run(request, stop, on_output).await,
        }
    }

    pub async fn changes(&self) -> io::Result<Vec<Change>> {
        match self {
            Self::Local(it) => it.changes().await,
            Self::Remote(it) => it.changes().await,
        }
    }

    pub async fn read(&self, path: &str) -> io::Result<BoxStream<'static, io::Result<Bytes>>> {
        match self {
            Self::Local(it) => Ok(it.read(path).await?.boxed()),
            Self::Remote(it) => Ok(it.read(path)),
        }
    }

    pub async fn release(self, saved: HashMap<String, String>) {
        match self {
            Self::Local(it) => it.release(saved).await,
            Self::Remote(it) => it.release(saved).await,
        }
    }
}
