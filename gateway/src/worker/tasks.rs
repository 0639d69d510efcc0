//! The tasks of this pod: one for each attempt at a run that it is working on.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::pace::Lateness;
use super::stream::Stream;
use crate::domain::{Assignment, Stop};
use crate::metrics::METRICS;
use crate::tools::{Job, Output};

pub struct Task {
    pub assignment: Assignment,
    pub stream: Stream,
    /// Set once a background run has begun.
    pub output: OnceLock<Output>,
    pub stopping: CancellationToken,
    /// The reason for stopping is final, and not an abort whose commit is still under way.
    pub confirmed: CancellationToken,
    pub ended: CancellationToken,
    reason: Mutex<Option<Stop>>,
}

impl Task {
    pub fn stop(&self, reason: Stop) {
        self.stop_work(reason);
        self.confirmed.cancel();
    }

    /// The first reason stays, except that any other replaces a hand-back.
    pub fn stop_work(&self, reason: Stop) {
        let mut current = self.reason.lock();
        if current.is_none_or(|current| current == Stop::HandBack) {
            *current = Some(reason);
        }
        self.stopping.cancel();
    }

    pub fn stop_reason(&self) -> Option<Stop> {
        *self.reason.lock()
    }
}

#[derive(Default)]
pub struct Tasks {
    /// By the run's row. An earlier attempt that is still stopping is no longer listed.
    by_run: Mutex<HashMap<i64, Arc<Task>>>,
    pub tracker: TaskTracker,
    pub lateness: Lateness,
    /// The work of background runs whose tasks have yet to start, by run id.
    pub waiting_jobs: Arc<Mutex<HashMap<String, Job>>>,
}

impl Tasks {
    pub fn all(&self) -> Vec<Arc<Task>> {
        self.by_run.lock().values().cloned().collect()
    }

    pub fn get(&self, run: i64) -> Option<Arc<Task>> {
        self.by_run.lock().get(&run).cloned()
    }

    pub fn find(&self, assignment: &Assignment) -> Option<Arc<Task>> {
        self.get(assignment.run)
            .filter(|task| task.assignment.attempt == assignment.attempt)
    }

    /// The task of this attempt or a later one, and whether it is new.
    pub fn get_or_add(
        &self,
        assignment: Assignment,
        stream: impl FnOnce(Assignment) -> Stream,
    ) -> (Arc<Task>, bool) {
        let mut by_run = self.by_run.lock();
        match by_run.get(&assignment.run) {
            Some(task) if task.assignment.attempt >= assignment.attempt => {
                return (task.clone(), false);
            }
            Some(earlier) => earlier.stop(Stop::Superseded),
            None => {}
        }
        let task = Arc::new(Task {
            stream: stream(assignment.clone()),
            assignment,
            output: OnceLock::new(),
            stopping: CancellationToken::new(),
            confirmed: CancellationToken::new(),
            ended: CancellationToken::new(),
            reason: Mutex::new(None),
        });
        by_run.insert(task.assignment.run, task.clone());
        METRICS.runs_active.set(by_run.len() as i64);
        (task, true)
    }

    pub fn remove(&self, task: &Arc<Task>) {
        if task.assignment.is_background {
            self.waiting_jobs.lock().remove(&task.assignment.run_id);
        }
        let mut by_run = self.by_run.lock();
        if by_run
            .get(&task.assignment.run)
            .is_some_and(|listed| Arc::ptr_eq(listed, task))
        {
            by_run.remove(&task.assignment.run);
        }
        METRICS.runs_active.set(by_run.len() as i64);
        task.ended.cancel();
    }
}
