//! Delivery to this pod directly, and to the others over NATS. Nothing here waits for room:
//! what does not fit is dropped, and the store makes it good.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::{Event, NatsLink, Order, Subscription, Topic};

const INBOX_CAPACITY: usize = 16_384;

pub struct Bus {
    pod: String,
    events: mpsc::Sender<Event>,
    orders: mpsc::Sender<Request>,
    nats: Option<NatsLink>,
}

pub struct Inbox {
    pub events: mpsc::Receiver<Event>,
    pub orders: mpsc::Receiver<Request>,
}

pub struct Request {
    pub order: Order,
    pub answer: Option<oneshot::Sender<String>>,
}

impl Bus {
    pub async fn new(pod: &str, nats: Option<NatsLink>) -> (Self, Inbox) {
        let (events, event_inbox) = mpsc::channel(INBOX_CAPACITY);
        let (orders, order_inbox) = mpsc::channel(INBOX_CAPACITY);
        if let Some(nats) = &nats {
            nats.take_orders(pod, orders.clone()).await;
        }
        (
            Self {
                pod: pod.to_owned(),
                events,
                orders,
                nats,
            },
            Inbox {
                events: event_inbox,
                orders: order_inbox,
            },
        )
    }

    pub fn publish(&self, event: Event) {
        if let Some(nats) = &self.nats {
            nats.publish(&event);
        }
        let _ = self.events.try_send(event);
    }

    /// Brings other pods' events on `topic` to the inbox. This pod's own always come.
    pub fn subscribe(&self, topic: &Topic) -> Option<Subscription> {
        self.nats
            .as_ref()
            .map(|nats| nats.subscribe(topic, self.events.clone()))
    }

    pub fn tell(&self, pod: &str, order: Order) {
        if pod == self.pod {
            let _ = self.orders.try_send(Request {
                order,
                answer: None,
            });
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

    /// `None` if the pod has no answer, or gives none in time.
    pub async fn ask(&self, pod: &str, order: Order, patience: Duration) -> Option<String> {
        let asking = async {
            if pod != self.pod {
                return self.nats.as_ref()?.ask(pod, &order).await;
            }
            let (answer, answered) = oneshot::channel();
            self.orders
                .try_send(Request {
                    order,
                    answer: Some(answer),
                })
                .ok()?;
            answered.await.ok()
        };
        tokio::time::timeout(patience, asking).await.ok()?
    }

    /// Waits, briefly, until what was published has reached the server.
    pub async fn flush(&self) {
        if let Some(nats) = &self.nats {
            nats.round_trip().await;
        }
    }
}
