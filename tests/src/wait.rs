use std::time::Duration;

/// How long a test waits for something that should happen. It allows for a starved machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Awaits `future`, and fails the test if it takes longer than [`PATIENCE`].
pub async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Waits [`patiently`] until `holds` returns true.
pub async fn eventually(what: &str, holds: impl AsyncFnMut() -> bool) {
    patiently(what, poll(holds)).await;
}

pub(crate) async fn poll(mut holds: impl AsyncFnMut() -> bool) {
    let mut pause = Duration::from_millis(2);
    while !holds().await {
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}
