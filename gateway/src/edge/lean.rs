//! A server's WebSocket that gives its buffers back when it falls idle.
//!
//! tungstenite keeps each buffer at the largest size that it ever had, so one large frame would
//! cost its connection that much memory for life. Between messages a WebSocket has no state, so a
//! new one can take the stream over.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::OpCode;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

pub struct Lean<S> {
    /// `None` only while it is being replaced.
    socket: Option<WebSocketStream<Tracked<S>>>,
    /// Handed to the socket since its last flush.
    unflushed_bytes: usize,
    has_grown: bool,
    /// Whether the last read found nothing, and so left nothing unparsed.
    is_awaiting_input: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Lean<S> {
    pub fn new(stream: S, early_bytes: Vec<u8>, config: WebSocketConfig) -> Self {
        let mut tracked = Tracked {
            stream,
            input: Boundary::default(),
        };
        tracked.input.advance(&early_bytes);
        Self {
            socket: Some(open(tracked, early_bytes, config)),
            unflushed_bytes: 0,
            has_grown: false,
            is_awaiting_input: false,
        }
    }

    pub fn get_mut(&mut self) -> &mut S {
        &mut self.socket().get_mut().stream
    }

    pub fn into_inner(self) -> S {
        self.socket
            .expect("it is only taken to be replaced")
            .into_inner()
            .stream
    }

    fn socket(&mut self) -> &mut WebSocketStream<Tracked<S>> {
        self.socket
            .as_mut()
            .expect("it is only taken to be replaced")
    }

    fn note_size(&mut self, bytes: usize) {
        self.has_grown |= bytes > self.socket().get_config().read_buffer_size;
    }

    fn shrink_if_idle(&mut self, context: &mut Context<'_>) {
        let is_idle = self.is_awaiting_input
            && self.unflushed_bytes == 0
            && self.socket().get_ref().input.is_between_messages();
        // The flush is for a pong that the socket may owe.
        if self.has_grown
            && is_idle
            && matches!(self.socket().poll_flush_unpin(context), Poll::Ready(Ok(())))
        {
            self.socket = self.socket.take().map(|old| {
                let config = *old.get_config();
                open(old.into_inner(), Vec::new(), config)
            });
            self.has_grown = false;
            // The new socket has yet to be read, and so to ask for a wake-up. One task does both.
            context.waker().wake_by_ref();
        }
    }
}

fn open<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    early_bytes: Vec<u8>,
    config: WebSocketConfig,
) -> WebSocketStream<S> {
    let opening =
        WebSocketStream::from_partially_read(stream, early_bytes, Role::Server, Some(config));
    opening
        .now_or_never()
        .expect("without a handshake there is nothing to wait for")
}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for Lean<S> {
    type Item = Result<Message, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let polled = self.socket().poll_next_unpin(context);
        self.is_awaiting_input = polled.is_pending();
        match &polled {
            Poll::Ready(Some(Ok(message))) => self.note_size(message.len()),
            Poll::Ready(_) => {}
            Poll::Pending => self.shrink_if_idle(context),
        }
        polled
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Sink<Message> for Lean<S> {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.socket().poll_ready_unpin(context)
    }

    fn start_send(mut self: Pin<&mut Self>, message: Message) -> Result<(), Error> {
        // A new socket would not know that this one is closing.
        self.is_awaiting_input &= !message.is_close();
        let unflushed = self.unflushed_bytes + message.len() + 1;
        self.unflushed_bytes = unflushed;
        self.note_size(unflushed);
        self.socket().start_send_unpin(message)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.socket().poll_flush_unpin(context))?;
        self.unflushed_bytes = 0;
        self.shrink_if_idle(context);
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.socket().poll_close_unpin(context)
    }
}

/// Where the bytes read so far end, in terms of frames.
#[derive(Default)]
struct Boundary {
    header: Vec<u8>,
    payload_left: u64,
    expects_fragment: bool,
}

impl Boundary {
    fn advance(&mut self, mut bytes: &[u8]) {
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

    fn is_between_messages(&self) -> bool {
        self.header.is_empty() && self.payload_left == 0 && !self.expects_fragment
    }
}

struct Tracked<S> {
    stream: S,
    input: Boundary,
}

impl<S: AsyncRead + Unpin> AsyncRead for Tracked<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.input.advance(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Tracked<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio_tungstenite::tungstenite::protocol::frame::Frame;
    use tokio_tungstenite::tungstenite::protocol::frame::coding::Data;

    use super::*;

    #[tokio::test]
    async fn nothing_is_lost_wherever_the_input_pauses() {
        let long = "x".repeat(200);
        let mut wire = Vec::new();
        for mut frame in [
            Frame::message(long.clone(), OpCode::Data(Data::Text), true),
            Frame::message("a", OpCode::Data(Data::Text), false),
            Frame::pong("p"),
            Frame::message("b", OpCode::Data(Data::Continue), true),
        ] {
            frame.header_mut().mask = Some([1, 2, 3, 4]);
            frame.format(&mut wire).unwrap();
        }
        for pause in 0..wire.len() {
            let (mut client, server) = tokio::io::duplex(4096);
            let mut socket = Lean::new(
                server,
                Vec::new(),
                WebSocketConfig::default().read_buffer_size(64),
            );
            let mut received = Vec::new();
            for part in [&wire[..pause], &wire[pause..]] {
                client.write_all(part).await.unwrap();
                while let Some(message) = tokio::task::unconstrained(socket.next()).now_or_never() {
                    received.push(message.unwrap().unwrap());
                }
            }
            assert_eq!(
                received,
                [
                    Message::text(&long),
                    Message::Pong("p".into()),
                    Message::text("ab")
                ],
                "paused at {pause}"
            );
            assert!(!socket.has_grown);
        }
    }
}
