//! A frame is a length and so many bytes: a message as JSON, or a chunk of a file or of output.
//!
//! Nothing is read ahead, so a connection can go on without frames.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

pub const CHUNK_BYTES: usize = 64 * 1024;
/// Room for the paths and versions of the largest copy.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBES: u32 = 5;

/// Makes the connection fail in half a minute if the other machine is gone.
pub fn watch_peer(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    let probes = TcpKeepalive::new()
        .with_time(PROBE_INTERVAL)
        .with_interval(PROBE_INTERVAL)
        .with_retries(PROBES);
    // No probe is sent while data waits to be acknowledged.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(PROBE_INTERVAL * (PROBES + 1)))?;
    socket.set_tcp_keepalive(&probes)
}

/// An empty frame ends a series of chunks.
pub async fn send_frame(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
    let frame = [&length.to_be_bytes()[..], bytes].concat();
    to.write_all(&frame).await
}

pub async fn receive_frame(
    from: &mut (impl AsyncRead + Unpin),
    max_bytes: usize,
) -> io::Result<Vec<u8>> {
    let length = from.read_u32().await? as usize;
    if length > max_bytes {
        return Err(io::Error::new(
            ErrorKind::InvalidData,
            "a message is too long",
        ));
    }
    let mut bytes = vec![0; length];
    from.read_exact(&mut bytes).await?;
    Ok(bytes)
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let bytes = serde_json::to_vec(message)?;
    send_frame(to, &bytes).await
}

pub async fn receive<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let bytes = receive_frame(from, MAX_MESSAGE_BYTES).await?;
    Ok(serde_json::from_slice(&bytes)?)
}

/// The frames up to an empty one.
pub fn chunks<'a>(from: impl AsyncRead + Unpin + Send + 'a) -> BoxStream<'a, io::Result<Bytes>> {
    let chunks = stream::try_unfold(from, |mut from| async move {
        let chunk = receive_frame(&mut from, CHUNK_BYTES).await?;
        io::Result::Ok((!chunk.is_empty()).then_some((Bytes::from(chunk), from)))
    });
    chunks.fuse().boxed()
}
