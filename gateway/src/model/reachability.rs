//! Which of the agents' models cannot be reached. It is found out only while somebody asks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;

use super::Model;

const CHECK_EVERY: Duration = Duration::from_secs(15);
const CHECKS_AT_ONCE: usize = 8;
const WAIT: Duration = Duration::from_secs(1);

type Check = Shared<BoxFuture<'static, Vec<String>>>;
type Checks = (Option<(Instant, Check)>, Option<Vec<String>>);

pub struct Reachability {
    models: Vec<Arc<Model>>,
    /// The latest check with the time at which it began, and the result of the one before it.
    checks: Mutex<Checks>,
}

impl Reachability {
    pub(super) fn of(models: Vec<Arc<Model>>) -> Self {
        Self {
            models,
            checks: Mutex::default(),
        }
    }

    /// One line for each model that cannot be reached. `None` until the first check has ended.
    pub async fn faults(&self) -> Option<Vec<String>> {
        let (check, earlier) = {
            let (latest, earlier) = &mut *self.checks.lock();
            let is_old = |(began, check): &mut (Instant, Check)| {
                began.elapsed() > CHECK_EVERY && check.clone().now_or_never().is_some()
            };
            if let Some((_, check)) = latest.take_if(is_old) {
                *earlier = check.now_or_never();
            }
            let (_, check) = latest.get_or_insert_with(|| (Instant::now(), self.start_check()));
            (check.clone(), earlier.clone())
        };
        tokio::time::timeout(WAIT, check).await.ok().or(earlier)
    }

    fn start_check(&self) -> Check {
        let check = |model: Arc<Model>| async move { model.check().await.err() }.boxed();
        let checks = Vec::from_iter(self.models.iter().cloned().map(check));
        let task = tokio::spawn(
            stream::iter(checks)
                .buffered(CHECKS_AT_ONCE)
                .collect::<Vec<_>>(),
        );
        let faults = task.map(|it| it.into_iter().flatten().flatten().collect());
        faults.boxed().shared()
    }
}
