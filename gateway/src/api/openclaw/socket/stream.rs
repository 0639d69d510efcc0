//! The bytes under a WebSocket, with the limits on reading them.
//!
//! tungstenite allocates a frame's buffer as soon as it has the header. So the header of a large
//! message is held back until the message has room in its tenant's share.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use super::Close;
use super::position::FramePosition;
use crate::api::budgets::Budgets;
use crate::domain::Tenant;
use crate::shares::Reserved;

/// A ping goes with each tick, and a client may miss two.
const SILENCE_LIMIT: Duration = Duration::from_secs(75);
/// A large message holds room that others may wait for, so it must bring so many bytes in this time.
const PROGRESS_BYTES: usize = 64 * 1024;
const PROGRESS_LIMIT: Duration = Duration::from_secs(15);

pub struct LimitedStream<S> {
    pub inner: S,
    pub sender: Sender,
    position: FramePosition,
    /// Bytes that have been read, and not yet passed on.
    held_back: Vec<u8>,
    large: Option<LargeMessage>,
    /// This runs out only while the stream waits for the client.
    timer: Pin<Box<Sleep>>,
    /// The timer starts again once this many more bytes have come.
    bytes_due: usize,
}

pub enum Sender {
    Unauthenticated { bytes_left: usize },
    Admitted(Tenant, Arc<Budgets>),
}

enum LargeMessage {
    /// With the most that it can hold. Earlier messages may still be unparsed.
    Announced(usize),
    Waiting(BoxFuture<'static, Reserved>),
    Reading(Option<Box<Reserved>>),
}

impl<S> LimitedStream<S> {
    pub fn new(inner: S, early_bytes: Vec<u8>, sender: Sender) -> Self {
        Self {
            inner,
            sender,
            position: FramePosition::default(),
            held_back: early_bytes,
            large: None,
            timer: Box::pin(sleep(SILENCE_LIMIT)),
            bytes_due: 0,
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.position.is_between_messages()
    }

    /// Nothing that follows a large message is passed on with it.
    pub fn is_reading_large_message(&self) -> bool {
        matches!(self.large, Some(LargeMessage::Reading(_)))
    }

    pub fn finish_large_message(&mut self) -> Option<Box<Reserved>> {
        self.bytes_due = 0;
        match self.large.take() {
            Some(LargeMessage::Reading(reserved)) => reserved,
            _ => None,
        }
    }

    fn poll_room(&mut self, context: &mut Context<'_>) -> Poll<()> {
        loop {
            self.large = Some(match (&mut self.large, &self.sender) {
                (None | Some(LargeMessage::Reading(_)), _) => return Poll::Ready(()),
                (Some(LargeMessage::Announced(size)), Sender::Admitted(tenant, budgets)) => {
                    LargeMessage::Waiting(budgets.reserve_message(tenant, *size))
                }
                (Some(LargeMessage::Announced(_)), _) => LargeMessage::Reading(None),
                (Some(LargeMessage::Waiting(room)), _) => {
                    LargeMessage::Reading(Some(Box::new(ready!(room.as_mut().poll(context)))))
                }
            });
            self.bytes_due = 0;
        }
    }

    fn poll_timer(&mut self, context: &mut Context<'_>) -> Poll<Close> {
        let (bytes, limit, close) = match self.is_reading_large_message() {
            true => (PROGRESS_BYTES, PROGRESS_LIMIT, Close::STALLED),
            false => (1, SILENCE_LIMIT, Close::SILENT),
        };
        if self.bytes_due == 0 {
            self.bytes_due = bytes;
            self.timer.as_mut().reset(Instant::now() + limit);
        }
        self.timer.as_mut().poll(context).map(|()| close)
    }
}

impl<S: AsyncRead + Unpin> LimitedStream<S> {
    /// Gives what was held back, or else what the client has sent since.
    fn poll_bytes(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.held_back.is_empty() {
            let rest = (self.held_back).split_off(self.held_back.len().min(buffer.remaining()));
            buffer.put_slice(&std::mem::replace(&mut self.held_back, rest));
            return Poll::Ready(Ok(()));
        }
        if matches!(self.sender, Sender::Unauthenticated { bytes_left: 0 }) {
            return Poll::Ready(Err(io::Error::other(Close::TOO_LARGE)));
        }
        let room = buffer.remaining();
        if (Pin::new(&mut self.inner).poll_read(context, buffer)?).is_pending() {
            return (self.poll_timer(context)).map(|close| Err(io::Error::other(close)));
        }
        let read = room - buffer.remaining();
        self.bytes_due = self.bytes_due.saturating_sub(read);
        if let Sender::Unauthenticated { bytes_left } = &mut self.sender {
            *bytes_left = bytes_left.saturating_sub(read);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for LimitedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        loop {
            ready!(self.poll_room(context));
            ready!(self.poll_bytes(context, buffer))?;
            let read = &buffer.filled()[before..];
            let (passed, announced) = self.position.advance(read);
            if passed < read.len() {
                self.held_back = [&read[passed..], &self.held_back].concat();
                buffer.set_filled(before + passed);
            }
            if let Some(size) = announced {
                self.large = Some(LargeMessage::Announced(size));
            }
            // Returning no bytes would mean the end of the stream.
            if passed > 0 || announced.is_none() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for LimitedStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}
