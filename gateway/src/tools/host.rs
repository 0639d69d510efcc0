//! What a tool needs of the run that calls it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::TurnFiles;
use super::excerpt::end_of;
use crate::domain::{self, ExecRules, JobChange, JobFields, JobRun};

const KEPT_OUTPUT_BYTES: usize = 64 * 1024;

/// An `Err` is text for the model.
pub trait ToolHost: Sync {
    fn files(&self) -> &TurnFiles;

    /// The run's span, if this pod sends traces.
    fn traceparent(&self) -> Option<&str>;

    fn exec_rules(&self) -> impl Future<Output = Result<ExecRules, String>> + Send;

    /// Whether the user who started the turn always allows the call with this fingerprint.
    fn is_always_allowed(
        &self,
        fingerprint: &str,
    ) -> impl Future<Output = Result<bool, String>> + Send;

    /// Shows `text` in this chat and stores it, once.
    fn send_message(&self, text: String) -> impl Future<Output = Result<(), String>> + Send;

    /// The scheduled jobs of the user who started the turn.
    fn jobs(&self) -> impl Future<Output = Result<Vec<domain::Job>, String>> + Send;

    /// The latest runs of one of them, or of all.
    fn job_runs(
        &self,
        id: Option<&str>,
    ) -> impl Future<Output = Result<Vec<JobRun>, String>> + Send;

    /// A job that is added runs in this session. Its key need only be unique within the turn.
    fn change_job(
        &self,
        change: JobChange<JobFields>,
        zone: &str,
    ) -> impl Future<Output = Result<domain::Job, String>> + Send;

    /// Commits a run that outlives this turn, starts it on this pod, and returns its id.
    fn start_background(&self, job: Job) -> impl Future<Output = Result<String, String>> + Send;

    /// This session's recent background runs, newest first, on whichever pod they are.
    fn background_runs(&self) -> impl Future<Output = Result<Vec<BackgroundRun>, String>> + Send;

    /// One of them, with the end of its output.
    fn read_background(
        &self,
        run_id: &str,
    ) -> impl Future<Output = Result<(BackgroundRun, String), String>> + Send;

    /// Returns whether it was still running.
    fn stop_background(&self, run_id: &str) -> impl Future<Output = Result<bool, String>> + Send;
}

pub struct Job {
    /// What lists show for it, such as its command.
    pub title: String,
    pub output: Output,
    /// Must do nothing until it is polled, and stop all that it has started when it is dropped.
    /// An `Err` says why it failed, such as its exit status.
    pub work: BoxFuture<'static, Result<(), String>>,
}

#[derive(Clone, Default)]
pub struct Output(Arc<Mutex<String>>);

impl Output {
    pub fn push(&self, text: &str) {
        let mut kept = self.0.lock();
        kept.push_str(text);
        // Trimming only at twice the limit keeps the total time linear in the output.
        if kept.len() > 2 * KEPT_OUTPUT_BYTES {
            *kept = end_of(&kept, KEPT_OUTPUT_BYTES).to_owned();
        }
    }

    pub fn text(&self) -> String {
        end_of(&self.0.lock(), KEPT_OUTPUT_BYTES).to_owned()
    }
}

#[derive(Clone, Debug)]
pub struct BackgroundRun {
    pub run_id: String,
    pub title: String,
    /// `running`, `finished`, `stopped`, or `failed: ` and why.
    pub status: String,
}
