//! Keeps a limit full with work that cannot be held still, such as rendering.

use std::cell::Cell;

use claw_tests::*;
use futures_util::future::join_all;

pub fn used(limit: &str, of: &str) -> String {
    format!(r#"claw_limit_used_ratio{{limit="{limit}",of="{of}"}}"#)
}

pub fn waiting(limit: &str) -> String {
    format!(r#"claw_limit_waiting{{limit="{limit}"}}"#)
}

/// Repeats `request` in `lanes` loops at once until `meanwhile` is done, and counts the answers.
pub async fn flood(
    lanes: usize,
    answered: &Cell<usize>,
    request: impl AsyncFn(),
    meanwhile: impl Future<Output = ()>,
) {
    let is_done = Cell::new(false);
    let lanes = (0..lanes).map(|_| async {
        while !is_done.get() {
            request().await;
            answered.set(answered.get() + 1);
        }
    });
    tokio::join!(join_all(lanes), async {
        meanwhile.await;
        is_done.set(true);
    });
}

/// Checks that `heavy` requests run one at a time, and that a `light` one passes their backlog.
pub async fn passes_a_backlog(
    pod: &Pod,
    limit: &str,
    heavy: impl AsyncFn(),
    light: impl AsyncFn(),
) {
    const LANES: usize = 4;
    let (answered, backlog) = (Cell::new(0), (LANES - 1) as f64);
    flood(LANES, &answered, heavy, async {
        pod.metric_becomes(&used(limit, "tenant"), 1.0).await;
        eventually("the neighbour to pass the backlog", async || {
            pod.metric_becomes(&waiting(limit), backlog).await;
            let before = answered.get();
            light().await;
            answered.get() - before < LANES / 2
        })
        .await;
    })
    .await;
    pod.metric_becomes(&used(limit, "pod"), 0.0).await;
}
