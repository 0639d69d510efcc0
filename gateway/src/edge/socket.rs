//! A WebSocket with limits on what a stranger may send and on how long a reader may stall.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use claw_protocol::MAX_PAYLOAD;
use futures_util::{SinkExt, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message, Utf8Bytes};

use super::lean::Lean;

pub const MAX_HANDSHAKE_BYTES: usize = 64 * 1024;
const STALL_LIMIT: Duration = Duration::from_secs(30);
const CLOSE_LIMIT: Duration = Duration::from_secs(1);
const LINGER_LIMIT: Duration = Duration::from_secs(5);
/// Most sockets are idle most of the time, and the default is 128 KiB for each.
const READ_BUFFER_BYTES: usize = 2048;

/// Why a socket ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Close {
    code: u16,
    reason: &'static str,
}

impl Close {
    pub const NORMAL: Self = Self {
        code: 1000,
        reason: "",
    };
    pub const HANDSHAKE_TIMEOUT: Self = Self {
        code: 1000,
        reason: "handshake timeout",
    };
    pub const NOT_JSON: Self = Self {
        code: 1000,
        reason: "the first frame is not JSON",
    };
    pub const SILENT: Self = Self {
        code: 1001,
        reason: "pings went unanswered",
    };
    pub const PROTOCOL_MISMATCH: Self = Self {
        code: 1002,
        reason: "protocol mismatch",
    };
    pub const BROKEN_FRAME: Self = Self {
        code: 1002,
        reason: "broken frame",
    };
    pub const BINARY: Self = Self {
        code: 1003,
        reason: "only text frames are accepted",
    };
    pub const NOT_UTF8: Self = Self {
        code: 1007,
        reason: "text is not UTF-8",
    };
    pub const REFUSED: Self = Self {
        code: 1008,
        reason: "connect refused",
    };
    pub const EXPIRED: Self = Self {
        code: 1008,
        reason: "token expired",
    };
    pub const SLOW: Self = Self {
        code: 1008,
        reason: "slow consumer",
    };
    pub const TOO_LARGE: Self = Self {
        code: 1009,
        reason: "frame too large",
    };
    pub const RESTART: Self = Self {
        code: 1012,
        reason: "service restart",
    };
    pub const TRY_LATER: Self = Self {
        code: 1013,
        reason: "try again later",
    };
}

impl From<Error> for Close {
    fn from(error: Error) -> Self {
        match error {
            Error::Capacity(_) => Self::TOO_LARGE,
            Error::Io(error) if error.kind() == io::ErrorKind::QuotaExceeded => Self::TOO_LARGE,
            Error::Io(error) if error.kind() == io::ErrorKind::TimedOut => Self::SLOW,
            Error::WriteBufferFull(_) => Self::SLOW,
            Error::Utf8(_) => Self::NOT_UTF8,
            Error::Protocol(_) => Self::BROKEN_FRAME,
            _ => Self::NORMAL,
        }
    }
}

pub struct Socket(pub Lean<Guarded>);

impl Socket {
    pub fn new(stream: TcpStream, early_bytes: Vec<u8>) -> Self {
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_write_buffer_size(claw_protocol::MAX_BUFFERED_BYTES)
            .max_frame_size(Some(MAX_PAYLOAD))
            .max_message_size(Some(MAX_PAYLOAD));
        let guarded = Guarded {
            stream,
            allowance: Some(MAX_HANDSHAKE_BYTES + READ_BUFFER_BYTES),
            stalled: None,
        };
        Self(Lean::new(guarded, early_bytes, config))
    }

    /// Lets an authenticated client send as much as it likes.
    pub fn lift_allowance(&mut self) {
        self.0.get_mut().allowance = None;
    }

    pub async fn send(&mut self, text: String) -> Result<(), Close> {
        Ok(self.0.send(Message::text(text)).await?)
    }

    /// Returns once the close frame is written, or cannot be.
    pub async fn close(mut self, close: Close) {
        let frame = CloseFrame {
            code: close.code.into(),
            reason: Utf8Bytes::from_static(close.reason),
        };
        let closing = async {
            let _ = self.0.send(Message::Close(Some(frame))).await;
            // If the client closed first, this sends the answer to that.
            self.0.flush().await
        };
        let _ = tokio::time::timeout(CLOSE_LIMIT, closing).await;
        let mut stream = self.0.into_inner().stream;
        // Closing with unread input would reset the connection, and the client would miss the code.
        tokio::spawn(tokio::time::timeout(LINGER_LIMIT, async move {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        }));
    }
}

/// The next text frame, or `None` for a ping or pong.
pub async fn receive(
    frames: &mut (impl Stream<Item = Result<Message, Error>> + Unpin),
) -> Result<Option<Utf8Bytes>, Close> {
    match frames.next().await.ok_or(Close::NORMAL)?? {
        Message::Text(text) => Ok(Some(text)),
        Message::Binary(_) => Err(Close::BINARY),
        Message::Close(_) => Err(Close::NORMAL),
        Message::Ping(_) | Message::Pong(_) | Message::Frame(_) => Ok(None),
    }
}

pub struct Guarded {
    stream: TcpStream,
    /// How much more may be read before the handshake is over.
    allowance: Option<usize>,
    /// Runs while a write is blocked.
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Guarded {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.allowance == Some(0) {
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.allowance = self
            .allowance
            .map(|left| left.saturating_sub(buffer.filled().len() - before));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Guarded {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write(context, bytes) {
            self.stalled = None;
            return Poll::Ready(written);
        }
        ready!(
            self.stalled
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(STALL_LIMIT)))
                .as_mut()
                .poll(context)
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
