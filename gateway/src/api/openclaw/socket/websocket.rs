//! A server's WebSocket that frees its buffers when it becomes idle.
//!
//! tungstenite keeps each buffer at the largest size that it ever had, so one large frame would
//! cost its connection that much memory for life. Between messages a WebSocket has no state, so a
//! new one can take the stream over.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use claw_protocol::MAX_PAYLOAD;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message, Utf8Bytes};

use super::Close;
use super::stream::{LimitedStream, Sender};
use crate::api::budgets::Budgets;
use crate::api::client_stream::ClientStream;
use crate::domain::Tenant;
use crate::shares::Reserved;

pub const MAX_HANDSHAKE_BYTES: usize = 64 * 1024;
/// No larger frame may be sent, which keeps the write buffer small.
pub const FRAGMENT_BYTES: usize = 16 * 1024;
const CLOSE_LIMIT: Duration = Duration::from_secs(1);
const LINGER_LIMIT: Duration = Duration::from_secs(5);
/// Most sockets are idle most of the time, and the default is 128 KiB for each.
const READ_BUFFER_BYTES: usize = 2048;

pub struct Socket<S = ClientStream> {
    /// This is `None` only while it is being replaced.
    socket: Option<WebSocketStream<LimitedStream<S>>>,
    unflushed_bytes: usize,
    has_grown: bool,
    /// Whether the last read found nothing, and so left nothing unparsed.
    is_awaiting_input: bool,
    /// A large message is kept until the buffer that it was read into can be given up.
    large_message: Option<Message>,
}

/// A message, and the room that it holds if it is large.
type Incoming = Result<(Message, Option<Box<Reserved>>), Error>;

pub struct Received {
    pub text: Utf8Bytes,
    pub reserved: Option<Box<Reserved>>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Socket<S> {
    pub fn new(inner: S, early_bytes: Vec<u8>) -> Self {
        let bytes_left = MAX_HANDSHAKE_BYTES + READ_BUFFER_BYTES;
        let sender = Sender::Unauthenticated { bytes_left };
        Self {
            socket: open(LimitedStream::new(inner, early_bytes, sender)),
            unflushed_bytes: 0,
            has_grown: false,
            is_awaiting_input: false,
            large_message: None,
        }
    }

    /// Lets an authenticated client send more than a handshake, within its tenant's share.
    pub fn admit(&mut self, tenant: Tenant, budgets: Arc<Budgets>) {
        self.socket().get_mut().sender = Sender::Admitted(tenant, budgets);
    }

    fn socket(&mut self) -> &mut WebSocketStream<LimitedStream<S>> {
        self.socket.as_mut().expect("it has been replaced")
    }

    fn shrink_if_idle(&mut self, context: &mut Context<'_>) {
        let is_idle = self.is_awaiting_input
            && self.unflushed_bytes == 0
            && self.socket().get_ref().is_between_messages();
        // The flush sends a pong that may be waiting.
        if self.has_grown
            && is_idle
            && matches!(self.socket().poll_flush_unpin(context), Poll::Ready(Ok(())))
        {
            self.replace(context);
        }
    }

    fn replace(&mut self, context: &mut Context<'_>) {
        self.socket = (self.socket.take()).and_then(|old| open(old.into_inner()));
        self.has_grown = false;
        // The new socket must be read once to register for a wake-up. One task reads and writes.
        context.waker().wake_by_ref();
    }

    /// The old socket would keep the message's memory after its room has been given back.
    fn poll_large_message(&mut self, context: &mut Context<'_>) -> Poll<Option<Incoming>> {
        ready!(self.socket().poll_flush_unpin(context))?;
        self.replace(context);
        let reserved = self.socket().get_mut().finish_large_message();
        Poll::Ready((self.large_message.take()).map(|message| Ok((message, reserved))))
    }
}

impl Socket {
    /// Returns once the close frame is written, or cannot be.
    pub async fn close_with(mut self, Close(code, reason): Close) {
        let (code, reason) = (code.into(), Utf8Bytes::from_static(reason));
        let closing = async {
            let frame = Some(CloseFrame { code, reason });
            let _ = self.send(Message::Close(frame)).await;
            // If the client closed first, this sends the answer to that.
            self.flush().await
        };
        let _ = timeout(CLOSE_LIMIT, closing).await;
        let Some(socket) = self.socket else { return };
        let mut stream = socket.into_inner().inner;
        // Closing with unread input would reset the connection, and the client would miss the code.
        tokio::spawn(timeout(LINGER_LIMIT, async move {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        }));
    }
}

/// The next text message.
pub async fn receive(
    frames: &mut (impl Stream<Item = Incoming> + Unpin),
) -> Result<Received, Close> {
    loop {
        match frames.next().await.ok_or(Close::NORMAL)?? {
            (Message::Text(text), reserved) => return Ok(Received { text, reserved }),
            (Message::Binary(_), _) => return Err(Close::BINARY),
            (Message::Close(_), _) => return Err(Close::NORMAL),
            (Message::Ping(_) | Message::Pong(_) | Message::Frame(_), _) => {}
        }
    }
}

/// Always returns a socket, because there is no handshake to wait for.
fn open<S: AsyncRead + AsyncWrite + Unpin>(stream: S) -> Option<WebSocketStream<S>> {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(FRAGMENT_BYTES)
        .max_write_buffer_size(3 * FRAGMENT_BYTES)
        .max_frame_size(Some(MAX_PAYLOAD))
        .max_message_size(Some(MAX_PAYLOAD));
    WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).now_or_never()
}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for Socket<S> {
    type Item = Incoming;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.large_message.is_some() {
            return self.poll_large_message(context);
        }
        let polled = self.socket().poll_next_unpin(context);
        self.is_awaiting_input = polled.is_pending();
        if polled.is_pending() {
            self.shrink_if_idle(context);
        }
        let Some(message) = ready!(polled?) else {
            return Poll::Ready(None);
        };
        if message.is_text() && self.socket().get_ref().is_reading_large_message() {
            self.large_message = Some(message);
            return self.poll_large_message(context);
        }
        self.has_grown |= message.len() > READ_BUFFER_BYTES;
        Poll::Ready(Some(Ok((message, None))))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Sink<Message> for Socket<S> {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.socket().poll_ready_unpin(context)
    }

    fn start_send(mut self: Pin<&mut Self>, message: Message) -> Result<(), Error> {
        // A new socket would not know that this one is closing.
        self.is_awaiting_input &= !message.is_close();
        self.unflushed_bytes += message.len() + 1;
        self.has_grown |= self.unflushed_bytes > READ_BUFFER_BYTES;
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

#[cfg(test)]
mod tests {
    use tokio_tungstenite::tungstenite::protocol::frame::Frame;
    use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

    use super::*;
    use crate::api::budgets::SMALL_BYTES;

    #[tokio::test]
    async fn nothing_is_lost_wherever_the_input_pauses() {
        let long = "x".repeat(READ_BUFFER_BYTES + 1);
        let large = "y".repeat(SMALL_BYTES + 1);
        let mut wire = Vec::new();
        for mut frame in [
            Frame::message(long.clone(), OpCode::Data(Data::Text), true),
            Frame::message(large.clone(), OpCode::Data(Data::Text), true),
            Frame::message("a", OpCode::Data(Data::Text), false),
            Frame::pong("p"),
            Frame::message("b", OpCode::Data(Data::Continue), true),
        ] {
            frame.header_mut().mask = Some([1, 2, 3, 4]);
            frame.format(&mut wire).unwrap();
        }
        // The pauses in between are all within the large message.
        for pause in (0..READ_BUFFER_BYTES + 100).chain(wire.len() - 100..wire.len()) {
            let (mut client, server) = tokio::io::duplex(wire.len());
            let mut socket = Socket::new(server, Vec::new());
            let mut received = Vec::new();
            for part in [&wire[..pause], &wire[pause..]] {
                client.write_all(part).await.unwrap();
                while let Some(message) = tokio::task::unconstrained(socket.next()).now_or_never() {
                    received.push(message.unwrap().unwrap().0);
                }
            }
            assert_eq!(
                received,
                [
                    Message::text(&long),
                    Message::text(&large),
                    Message::Pong("p".into()),
                    Message::text("ab")
                ],
                "paused at {pause}"
            );
            assert!(!socket.has_grown);
        }
    }
}
