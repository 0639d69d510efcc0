//! The HTTP requests that wait for a run, for a pod that shuts down.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Default)]
pub struct OpenRequests {
    pub(super) closing: CancellationToken,
    pub(super) tasks: TaskTracker,
}

impl OpenRequests {
    /// Waits until all are answered. Their runs may be on other pods.
    pub async fn answered(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Ends the remaining ones with an error.
    pub async fn close(&self) {
        self.closing.cancel();
        self.answered().await;
    }
}
