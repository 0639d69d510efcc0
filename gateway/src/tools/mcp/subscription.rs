//! `subscriptions/listen`: from protocol 2026-07-28 on, the only way that a server says its tools
//! have changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use rmcp::model::SubscriptionFilter;
use rmcp::service::Subscription;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

const ACKNOWLEDGEMENT_LIMIT: Duration = Duration::from_secs(2);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(60))
    .without_max_times();
/// A subscription that ends sooner than this counts as a failure.
const STEADY_AFTER: Duration = Duration::from_secs(5);

enum Listening {
    To(Box<Subscription>),
    Failed,
    /// The server does not offer it.
    Declined,
}

/// Sets `changed` at each change, for as long as the handle lives. It returns once the server has
/// acknowledged, so that a listing after it misses nothing. `None` if the server declines, or
/// fails and has not promised to announce changes.
pub async fn watch(
    peer: Peer<RoleClient>,
    changed: Arc<AtomicBool>,
    is_promised: bool,
) -> Option<AbortOnDropHandle<()>> {
    let mut listening = match listen(&peer).await {
        Listening::Declined => return None,
        Listening::Failed if !is_promised => return None,
        listening => listening,
    };
    let watching = async move {
        let mut pauses = PAUSES.build();
        while !peer.is_transport_closed() {
            let began = Instant::now();
            match listening {
                Listening::To(mut subscription) => {
                    while let Ok(Some(_)) = subscription.next().await {
                        changed.store(true, Relaxed);
                    }
                }
                Listening::Failed => {}
                Listening::Declined => return,
            }
            if began.elapsed() > STEADY_AFTER {
                pauses = PAUSES.build();
            }
            sleep(pauses.next().expect("the pauses have no end")).await;
            listening = listen(&peer).await;
            // A change between the two subscriptions would have been missed.
            changed.fetch_or(matches!(listening, Listening::To(_)), Relaxed);
        }
    };
    Some(AbortOnDropHandle::new(tokio::spawn(watching)))
}

async fn listen(peer: &Peer<RoleClient>) -> Listening {
    let filter = SubscriptionFilter::builder().tools_list_changed().build();
    match timeout(ACKNOWLEDGEMENT_LIMIT, peer.listen(filter)).await {
        Ok(Ok(it)) if it.acknowledged().tools_list_changed == Some(true) => {
            Listening::To(it.into())
        }
        Ok(Ok(_) | Err(ServiceError::McpError(_))) => Listening::Declined,
        _ => Listening::Failed,
    }
}
