//! Spaces out the calls that Slack allows only so often.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};

/// For each channel.
pub const POST_EVERY: Duration = Duration::from_secs(1);
/// For edits, and for deletions, in the whole workspace: 50 a minute.
pub const EDIT_EVERY: Duration = Duration::from_millis(1200);

/// For each name, when its next call may be made.
#[derive(Default)]
pub struct Pace(parking_lot::Mutex<HashMap<String, Arc<Mutex<Instant>>>>);

/// Is held during a call. The pause starts when it is dropped, so that a slow call cannot arrive just before the next.
pub struct Slot {
    next: OwnedMutexGuard<Instant>,
    pause: Duration,
}

impl Pace {
    /// In the order of asking.
    pub async fn wait(&self, name: &str, pause: Duration) -> Slot {
        let next = self.queue(name).lock_owned().await;
        sleep_until(*next).await;
        Slot { next, pause }
    }

    /// For a call that can be left for later.
    pub fn try_now(&self, name: &str, pause: Duration) -> Option<Slot> {
        let next = self.queue(name).try_lock_owned().ok()?;
        (*next <= Instant::now()).then(|| Slot { next, pause })
    }

    fn queue(&self, name: &str) -> Arc<Mutex<Instant>> {
        let (mut queues, now) = (self.0.lock(), Instant::now());
        queues.retain(|_, it| {
            Arc::strong_count(it) > 1 || it.try_lock().is_ok_and(|next| *next > now)
        });
        queues
            .entry(name.to_owned())
            .or_insert_with(|| Arc::new(Mutex::new(now)))
            .clone()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *self.next = Instant::now() + self.pause;
    }
}
