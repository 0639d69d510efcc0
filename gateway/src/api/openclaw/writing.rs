//! Writes an outbox to its socket. A large message goes in fragments, so that no socket needs a
//! copy of it.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Sink, SinkExt, poll};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::outbox::{Outbox, Outgoing};
use super::socket::{Close, FRAGMENT_BYTES};
use crate::domain::Limit;
use crate::shares::count_refusal;

/// While its tenant is over its share, a client that takes no fragment for this long is closed.
const STALL_LIMIT_OVER_SHARE: Duration = Duration::from_secs(3);

pub async fn write(
    outbox: &Outbox,
    sink: &mut (impl Sink<Message, Error = Error> + Unpin),
) -> Result<Infallible, Close> {
    let mut seq = 0;
    loop {
        while let Some(outgoing) = outbox.pop() {
            let message = match outgoing {
                Outgoing::Response(text, _tallied) if text.len() > FRAGMENT_BYTES => {
                    Box::pin(write_fragments(outbox, sink, [text.into()])).await?;
                    continue;
                }
                Outgoing::Response(text, _) => Message::text(text),
                Outgoing::Event(frame) => {
                    seq += 1;
                    if frame.bytes() > FRAGMENT_BYTES {
                        Box::pin(write_fragments(outbox, sink, frame.numbered_parts(seq))).await?;
                        continue;
                    }
                    Message::text(frame.numbered(seq))
                }
                Outgoing::Ping => Message::Ping(Bytes::new()),
                Outgoing::Close(close) => {
                    sink.flush().await?;
                    return Err(close);
                }
            };
            complete(outbox, sink.feed(message)).await?;
        }
        complete(outbox, sink.flush()).await?;
        outbox.filled().await;
    }
}

/// Writes the parts, of which none is empty, as one text message.
async fn write_fragments<const N: usize>(
    outbox: &Outbox,
    sink: &mut (impl Sink<Message, Error = Error> + Unpin),
    parts: [Bytes; N],
) -> Result<(), Close> {
    let (mut kind, mut left) = (Data::Text, parts.iter().map(Bytes::len).sum::<usize>());
    for part in &parts {
        for fragment in part.chunks(FRAGMENT_BYTES) {
            left -= fragment.len();
            let frame = Frame::message(part.slice_ref(fragment), OpCode::Data(kind), left == 0);
            complete(outbox, sink.feed(Message::Frame(frame))).await?;
            kind = Data::Continue;
        }
    }
    // The last fragment would keep the whole message in memory.
    complete(outbox, sink.flush()).await
}

async fn complete(
    outbox: &Outbox,
    write: impl Future<Output = Result<(), Error>>,
) -> Result<(), Close> {
    let mut write = pin!(write);
    match poll!(&mut write) {
        Poll::Ready(written) => Ok(written?),
        // Boxing keeps the timer out of every idle connection's task.
        Poll::Pending => Box::pin(wait_for_client(outbox, write)).await,
    }
}

async fn wait_for_client(
    outbox: &Outbox,
    mut write: Pin<&mut impl Future<Output = Result<(), Error>>>,
) -> Result<(), Close> {
    loop {
        let _blocked = outbox.block();
        if let Ok(written) = timeout(STALL_LIMIT_OVER_SHARE, &mut write).await {
            return Ok(written?);
        }
        if outbox.tally.excess() > 0 {
            count_refusal(Limit::OutgoingBytes);
            return Err(Close::SLOW);
        }
    }
}
