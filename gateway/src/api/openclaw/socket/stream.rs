//! The bytes under a WebSocket, with limits on reading and on blocked writes.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::OpCode;

const STALL_LIMIT: Duration = Duration::from_secs(30);

pub struct LimitedStream<S> {
    pub inner: S,
    /// How many more bytes may be read, if that is limited.
    pub read_limit: Option<usize>,
    pub position: FramePosition,
    /// This runs while a write is blocked.
    pub stall_timer: Option<Pin<Box<Sleep>>>,
}

impl<S: AsyncRead + Unpin> AsyncRead for LimitedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.read_limit == Some(0) {
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.inner).poll_read(context, buffer))?;
        let read = &buffer.filled()[before..];
        self.read_limit = self.read_limit.map(|left| left.saturating_sub(read.len()));
        self.position.advance(read);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for LimitedStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = Pin::new(&mut self.inner).poll_write(context, bytes) {
            self.stall_timer = None;
            return Poll::Ready(written);
        }
        let timer = (self.stall_timer).get_or_insert_with(|| Box::pin(sleep(STALL_LIMIT)));
        ready!(timer.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}

/// Where the bytes read so far end, in terms of frames.
#[derive(Default)]
pub struct FramePosition {
    header: Vec<u8>,
    payload_left: u64,
    expects_fragment: bool,
}

impl FramePosition {
    pub fn advance(&mut self, mut bytes: &[u8]) {
        while let Some((&next, rest)) = bytes.split_first() {
            if self.payload_left > 0 {
                let skipped = self.payload_left.min(bytes.len() as u64);
                (self.payload_left, bytes) =
                    (self.payload_left - skipped, &bytes[skipped as usize..]);
                continue;
            }
            self.header.push(next);
            bytes = rest;
            match FrameHeader::parse(&mut Cursor::new(&self.header)) {
                Ok(None) => continue,
                Ok(Some((header, length))) => {
                    self.payload_left = length;
                    if matches!(header.opcode, OpCode::Data(_)) {
                        self.expects_fragment = !header.is_final;
                    }
                }
                // The socket will fail on it too.
                Err(_) => self.payload_left = u64::MAX,
            }
            self.header.clear();
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.header.is_empty() && self.payload_left == 0 && !self.expects_fragment
    }
}
