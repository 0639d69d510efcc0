//! The runs that this pod is working on, and the orders that other pods give about them.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::pace::{Lateness, Pace};
use super::stream::Stream;
use super::{Runner, holder};
use crate::cluster::{Order, Request};
use crate::metrics::METRICS;
use crate::store::Assignment;
use crate::tools::{Job, Output};
use crate::transcript::{AbortCause, show_partial_reply};

/// The most of a run's text that history shows while it streams, in bytes. It fits a NATS message
/// however it is escaped.
const TEXT_SO_FAR_BYTES: usize = 128 * 1024;
const TEXT_SO_FAR_PATIENCE: Duration = Duration::from_millis(500);
const HAND_BACK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Another pod is to carry on.
    HandBack,
    Abort(AbortCause),
    /// The run is no longer this task's, so there is nothing left to store.
    Fenced,
}

/// One attempt at one run.
pub struct Task {
    pub assignment: Assignment,
    pub stream: Stream,
    /// Set once a background run has begun.
    pub output: OnceLock<Output>,
    reason: Mutex<Option<Stop>>,
    stopping: CancellationToken,
    ended: CancellationToken,
}

impl Task {
    /// The first reason stands, except that a hand-back gives way to any other.
    pub fn stop(&self, reason: Stop) {
        let mut current = self.reason.lock();
        if current.is_none_or(|current| current == Stop::HandBack) {
            *current = Some(reason);
        }
        self.stopping.cancel();
    }

    pub fn stop_reason(&self) -> Option<Stop> {
        *self.reason.lock()
    }

    pub async fn stopping(&self) {
        self.stopping.cancelled().await;
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    fn answer_once_ended(self: Arc<Self>, answer: Option<oneshot::Sender<String>>) {
        if let Some(answer) = answer {
            tokio::spawn(async move {
                self.ended().await;
                let _ = answer.send(String::new());
            });
        }
    }
}

#[derive(Default)]
pub struct Tasks {
    /// By run. An earlier attempt that is still winding down is no longer listed.
    by_run: Mutex<HashMap<i64, Arc<Task>>>,
    tracker: TaskTracker,
    lateness: Lateness,
    /// The work of background runs whose tasks have yet to start, by run id.
    parked: Mutex<HashMap<String, Job>>,
}

/// Drops a parked job, unless its run's row is known to exist.
pub struct Parked<'a> {
    tasks: &'a Tasks,
    run_id: Option<String>,
}

impl Parked<'_> {
    pub fn leave_for_task(mut self) {
        self.run_id = None;
    }
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        if let Some(run_id) = &self.run_id {
            self.tasks.unpark(run_id);
        }
    }
}

impl Tasks {
    pub fn all(&self) -> Vec<Arc<Task>> {
        self.by_run.lock().values().cloned().collect()
    }

    pub fn park(&self, run_id: &str, job: Job) -> Parked<'_> {
        self.parked.lock().insert(run_id.to_owned(), job);
        Parked {
            tasks: self,
            run_id: Some(run_id.to_owned()),
        }
    }

    pub fn unpark(&self, run_id: &str) -> Option<Job> {
        self.parked.lock().remove(run_id)
    }

    fn get(&self, run: i64) -> Option<Arc<Task>> {
        self.by_run.lock().get(&run).cloned()
    }

    fn find(&self, assignment: &Assignment) -> Option<Arc<Task>> {
        self.get(assignment.run)
            .filter(|task| task.assignment.attempt == assignment.attempt)
    }
}

/// Unlists a task however its future ends, so that the sweep can start it again if need be.
struct Listing {
    runner: Arc<Runner>,
    task: Arc<Task>,
}

impl Drop for Listing {
    fn drop(&mut self) {
        if self.task.assignment.is_background {
            self.runner.tasks.unpark(&self.task.assignment.run_id);
        }
        let mut by_run = self.runner.tasks.by_run.lock();
        if by_run
            .get(&self.task.assignment.run)
            .is_some_and(|listed| Arc::ptr_eq(listed, &self.task))
        {
            by_run.remove(&self.task.assignment.run);
        }
        METRICS.runs_active.set(by_run.len() as i64);
        self.task.ended.cancel();
    }
}

impl Runner {
    /// The task for this attempt or a later one, started if there is none. A stale assignment is
    /// harmless: a task's first step is to check its fence.
    pub(super) fn start(self: &Arc<Self>, assignment: Assignment) -> Arc<Task> {
        let mut by_run = self.tasks.by_run.lock();
        match by_run.get(&assignment.run) {
            Some(task) if task.assignment.attempt >= assignment.attempt => return task.clone(),
            Some(superseded) => superseded.stop(Stop::Fenced),
            None => {}
        }
        let task = Arc::new(Task {
            stream: Stream::new(
                assignment.clone(),
                self.bus.clone(),
                self.membership.clone(),
                Pace::new(self.tasks.lateness.clone()),
            ),
            assignment,
            output: OnceLock::new(),
            reason: Mutex::new(None),
            stopping: CancellationToken::new(),
            ended: CancellationToken::new(),
        });
        by_run.insert(task.assignment.run, task.clone());
        METRICS.runs_active.set(by_run.len() as i64);
        drop(by_run);
        let listing = Listing {
            runner: self.clone(),
            task: task.clone(),
        };
        self.tasks.tracker.spawn(async move {
            let listing = listing;
            holder::hold(&listing.runner, &listing.task).await;
        });
        task
    }

    pub async fn obey(
        self: Arc<Self>,
        mut orders: mpsc::Receiver<Request>,
        on_failed_log_in: impl Fn(IpAddr),
    ) {
        while let Some(Request { order, answer }) = orders.recv().await {
            match order {
                Order::Start(assignment) => drop(self.start(assignment)),
                Order::Abort { assignment, cause } => {
                    // The abort may have overtaken the order to start.
                    let task = self.start(assignment);
                    task.stop(Stop::Abort(cause));
                    task.answer_once_ended(answer);
                }
                Order::Release(assignment) => match (self.tasks.find(&assignment), answer) {
                    (Some(task), answer) => {
                        task.stop(Stop::Fenced);
                        task.answer_once_ended(answer);
                    }
                    (None, Some(answer)) => drop(answer.send(String::new())),
                    (None, None) => {}
                },
                Order::FailedLogIn { address, seen_by } => {
                    if seen_by != self.membership.id() {
                        on_failed_log_in(address);
                    }
                }
                Order::AbortUnrecorded(abort) => self.obey_unrecorded(&abort),
                Order::Resend { run } => self
                    .tasks
                    .get(run)
                    .iter()
                    .for_each(|task| task.stream.resend()),
                Order::TextSoFar(assignment) => {
                    if let (Some(task), Some(answer)) = (self.tasks.find(&assignment), answer) {
                        let output = task.output.get().map(Output::text);
                        let _ = answer.send(
                            output.unwrap_or_else(|| task.stream.text_so_far(TEXT_SO_FAR_BYTES)),
                        );
                    }
                }
                Order::RingChanged => self.membership.refresh(),
            }
        }
    }

    /// What a run has shown so far: from its holder or, failing that, from its saved draft.
    pub async fn text_so_far(&self, assignment: Assignment) -> String {
        let run = assignment.run;
        if let Some(text) = self.ask_for_text(assignment).await {
            return text;
        }
        let Ok(Some((_, raw))) = self.store.draft(run).await else {
            return String::new();
        };
        let mut text = show_partial_reply(&raw);
        text.truncate(text.floor_char_boundary(TEXT_SO_FAR_BYTES));
        text
    }

    pub(super) async fn ask_for_text(&self, assignment: Assignment) -> Option<String> {
        let pod = assignment.pod.clone()?;
        self.bus
            .ask(&pod, Order::TextSoFar(assignment), TEXT_SO_FAR_PATIENCE)
            .await
    }

    /// Lets this pod's runs finish until `grace_is_over`, then hands back the rest.
    pub async fn drain(&self, grace_is_over: impl Future<Output = ()>) {
        self.tasks.tracker.close();
        tokio::select! {
            () = self.tasks.tracker.wait() => return,
            () = grace_is_over => {}
        }
        for task in self.tasks.all() {
            task.stop(Stop::HandBack);
        }
        // A run that cannot be handed back in time is taken over instead.
        let _ = tokio::time::timeout(HAND_BACK_PATIENCE, self.tasks.tracker.wait()).await;
    }
}
