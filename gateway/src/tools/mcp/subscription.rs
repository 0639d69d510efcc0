//! `subscriptions/listen`: from protocol 2026-07-28 on, the only way that a server says its tools
//! have changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rmcp::model::SubscriptionFilter;
use rmcp::service::Subscription;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

const ACKNOWLEDGEMENT_LIMIT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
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
    let mut listening = listen(&peer).await;
    if matches!(
        (&listening, is_promised),
        (Listening::Declined, _) | (Listening::Failed, false)
    ) {
        return None;
    }
    let watching = async move {
        let mut pause = FIRST_PAUSE;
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
                pause = FIRST_PAUSE;
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            listening = listen(&peer).await;
            // A change may have fallen between the two subscriptions.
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
