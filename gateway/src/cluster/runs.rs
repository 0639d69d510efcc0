//! Telling and asking the pod that works on a run.

use std::time::Duration;

use futures_util::future::join_all;

use super::{Bus, Order};
use crate::domain::{Assignment, Run, SessionKey};
use crate::store::{self, Store};
use crate::transcript::{AbortCause, show_partial_reply};

/// The most of a run's text that history shows while it streams. It fits a NATS message however it is escaped.
pub const TEXT_SO_FAR_BYTES: usize = 128 * 1024;
const TEXT_WAIT: Duration = Duration::from_millis(500);
const STOP_WAIT: Duration = Duration::from_secs(1);

impl Bus {
    pub fn tell_worker(&self, assignment: Assignment, order: impl FnOnce(Assignment) -> Order) {
        if let Some(pod) = assignment.pod.clone() {
            self.tell(&pod, order(assignment));
        }
    }

    /// Waits up to a second for the runs to end, so that the caller's next request finds them ended.
    pub async fn abort_runs(&self, runs: Vec<Assignment>, cause: AbortCause) {
        let order = |assignment| Order::Abort { assignment, cause };
        let abort = |run| self.ask_worker(run, order, STOP_WAIT);
        join_all(runs.into_iter().map(abort)).await;
    }

    /// For runs that a commit has ended. It waits as well, so that their tokens are counted by then.
    pub async fn release_runs(&self, runs: Vec<Assignment>) {
        let release = |run| self.ask_worker(run, Order::Release, STOP_WAIT);
        join_all(runs.into_iter().map(release)).await;
    }

    /// What a run has shown so far: from its pod or, failing that, from its saved draft.
    pub async fn text_so_far(&self, store: &Store, assignment: Assignment) -> String {
        let (tenant, run) = (assignment.key.tenant.clone(), assignment.run);
        let asking = self.ask_worker(assignment, Order::TextSoFar, TEXT_WAIT);
        if let Some(text) = asking.await {
            return text;
        }
        let Ok(Some(draft)) = store.draft(&tenant, run).await else {
            return String::new();
        };
        let mut text = show_partial_reply(&draft.text);
        text.truncate(text.floor_char_boundary(TEXT_SO_FAR_BYTES));
        text
    }

    /// A background run as it is now, and the end of its output unless its pod cannot be reached.
    pub async fn background_output(
        &self,
        store: &Store,
        key: &SessionKey,
        run: Run,
    ) -> store::Result<(Run, Option<String>)> {
        let assignment = run.assignment(key);
        let asking = self.ask_worker(assignment.clone(), Order::TextSoFar, TEXT_WAIT);
        match asking.await {
            Some(output) => Ok((run, Some(output))),
            // It may have ended just now, and its output is stored with its ending.
            None => Ok(store.run(&assignment).await?.unwrap_or((run, None))),
        }
    }

    async fn ask_worker(
        &self,
        assignment: Assignment,
        order: impl FnOnce(Assignment) -> Order,
        wait: Duration,
    ) -> Option<String> {
        let pod = assignment.pod.clone()?;
        self.ask(&pod, order(assignment), wait).await
    }
}
