//! Work that keeps a processor busy, such as rendering or scaling a photo.

use tokio::sync::oneshot;

use crate::domain::{Error, Result};

/// Runs `work` on a thread of low priority, so that chats go first when processors are short.
/// `reserved` is held until the work is done, even if the caller stops waiting.
pub async fn compute<T: Send + 'static>(
    reserved: impl Send + 'static,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (done, result) = oneshot::channel();
    // A thread cannot get its priority back, so it must not be one of a shared pool.
    let thread = std::thread::Builder::new().name("compute".to_owned());
    let started = thread.spawn(move || {
        // Outside Linux this would apply to the whole process. Unoptimized work would take minutes on a busy machine.
        if cfg!(all(target_os = "linux", not(debug_assertions))) {
            let _ = rustix::process::nice(10);
        }
        let _ = done.send(work());
        drop(reserved);
    });
    started.map_err(|_| Error::Unavailable("the pod cannot start a thread".to_owned()))?;
    let failed = |_| Error::Failed("the request failed on a fault in the gateway".to_owned());
    result.await.map_err(failed)
}
