//! Delivers messages to this pod directly, and to the others over NATS. Sending never waits: a
//! message that does not fit is dropped, and a poll or a sweep later finds the change in the store.

use std::time::Duration;

use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use super::{Announcement, NatsLink, Order, Request, Subscription, Topic};
use crate::metrics::InternalError;

const INBOX_CAPACITY: usize = 16_384;

pub struct Bus {
    pod: String,
    announcements: mpsc::Sender<Announcement>,
    orders: mpsc::Sender<Request>,
    nats: Option<NatsLink>,
}

impl Bus {
    /// Also returns this pod's two inboxes.
    pub async fn new(
        pod: &str,
        nats: Option<NatsLink>,
    ) -> (Self, mpsc::Receiver<Announcement>, mpsc::Receiver<Request>) {
        let (announcements, announcement_inbox) = mpsc::channel(INBOX_CAPACITY);
        let (orders, order_inbox) = mpsc::channel(INBOX_CAPACITY);
        if let Some(nats) = &nats {
            nats.take_orders(pod, &orders).await;
        }
        let bus = Self {
            pod: pod.to_owned(),
            announcements,
            orders,
            nats,
        };
        (bus, announcement_inbox, order_inbox)
    }

    pub fn publish(&self, announcement: Announcement) {
        if let Some(nats) = &self.nats {
            nats.publish(&announcement);
        }
        deliver(&self.announcements, announcement);
    }

    /// Brings other pods' announcements on `topic` to the inbox. This pod's own always arrive.
    pub fn subscribe(&self, topic: &Topic) -> Option<Subscription> {
        let nats = self.nats.as_ref()?;
        Some(nats.subscribe(topic, self.announcements.clone()))
    }

    pub fn tell(&self, pod: &str, order: Order) {
        if pod == self.pod {
            let answer = None;
            deliver(&self.orders, Request { order, answer });
        } else if let Some(nats) = &self.nats {
            nats.tell(Some(pod), &order);
        }
    }

    pub fn tell_all(&self, order: Order) {
        if let Some(nats) = &self.nats {
            nats.tell(None, &order);
        }
        self.tell(&self.pod, order);
    }

    /// Returns `None` if the pod has no answer, or gives none within `limit`.
    pub async fn ask(&self, pod: &str, order: Order, limit: Duration) -> Option<String> {
        let asking = async {
            if pod != self.pod {
                return self.nats.as_ref()?.ask(pod, &order).await;
            }
            let (answer, answered) = oneshot::channel();
            let answer = Some(answer);
            deliver(&self.orders, Request { order, answer });
            answered.await.ok()
        };
        let report = |_: &_| {
            InternalError::Unanswered.report(format_args!("pod {pod} did not answer in time"))
        };
        let answered = tokio::time::timeout(limit, asking).await;
        answered.inspect_err(report).ok()?
    }

    /// Waits, briefly, until what was published has reached the server.
    pub async fn flush(&self) {
        if let Some(nats) = &self.nats {
            nats.round_trip().await;
        }
    }
}

/// An inbox is closed only at the end of a shutdown, which is no error.
fn deliver<T>(inbox: &mpsc::Sender<T>, message: T) {
    if let Err(TrySendError::Full(_)) = inbox.try_send(message) {
        InternalError::InboxFull.report("dropped a message, because this pod's inbox is full");
    }
}
