//! Sends the jobs that are due, and records how their runs ended.
//!
//! Every step is safe to repeat, on any pod: a run's key comes from its job and its due time, and
//! a job is saved only if it is unchanged. A claim only spares pods from doing the same work.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::Service;
use crate::domain::commands::{self, Patch};
use crate::domain::{Caller, Error, Firing, Job, JobAction, JobRun, JobStatus, Outcome, Result};
use crate::jobs::UserJobs;
use crate::metrics::{InternalError, METRICS};
use crate::settings::Settings;
use crate::transcript::headline;
use crate::writer::Target;

/// Jobs that a pod claimed and did not save are claimed again after this time.
const CLAIM_MS: i64 = 10_000;
const JOBS_PER_CLAIM: i64 = 250;
const JOBS_AT_ONCE: usize = 32;
const SUMMARY_CHARS: usize = 500;

pub type JobRunFilter<'a> = crate::store::JobRunFilter<'a>;

/// How a job's run ended.
enum End {
    Ran(Outcome, String),
    /// No run began, so its session does not show the error.
    Refused(Error),
    /// There is no run, for this reason. Nothing is written to the session, and the job goes on.
    Skipped(String),
}

impl Service {
    pub fn jobs<'a>(&'a self, settings: &'a Settings, caller: &'a Caller) -> UserJobs<'a> {
        UserJobs {
            writer: &self.writer,
            settings,
            caller,
        }
    }

    /// Only the first pod looks for work, so the others add nothing to the database's load.
    pub async fn keep_scheduling(self: Arc<Self>) {
        loop {
            // Most jobs are due on a whole second.
            let until_next_second = 1001 - self.membership.now_ms().rem_euclid(1000);
            tokio::time::sleep(Duration::from_millis(until_next_second.cast_unsigned())).await;
            while self.is_scheduler() {
                match self.schedule_some().await {
                    Ok(true) => continue,
                    Err(error) if !error.is_transient() => InternalError::Schedule.report(error),
                    // The lease's renewal reports an outage.
                    _ => {}
                }
                break;
            }
        }
    }

    fn is_scheduler(&self) -> bool {
        self.membership.is_first()
            && !self.membership.is_draining()
            && self.settings.current().config.cron.is_enabled()
    }

    /// Returns whether more jobs may be waiting.
    async fn schedule_some(&self) -> crate::store::Result<bool> {
        let (any_due, any_ended) = self.store.jobs_to_claim(self.membership.now_ms()).await?;
        // Starting runs comes before the records of those that have ended.
        let has_more = any_due && self.advance_claimed(true).await?;
        Ok(has_more || (any_ended && self.advance_claimed(false).await?))
    }

    /// Returns whether the claim was full.
    async fn advance_claimed(&self, due: bool) -> crate::store::Result<bool> {
        let now = self.membership.now_ms();
        let jobs = self
            .store
            .claim_jobs(due, now, now + CLAIM_MS, JOBS_PER_CLAIM)
            .await?;
        let is_full = jobs.len() as i64 == JOBS_PER_CLAIM;
        let advancing = stream::iter(jobs).for_each_concurrent(JOBS_AT_ONCE, |job| async move {
            match Box::pin(self.advance(job)).await {
                Err(error) if !error.is_momentary() => InternalError::Schedule.report(error),
                _ => {}
            }
        });
        advancing.await;
        Ok(is_full)
    }

    async fn advance(&self, mut job: Job) -> Result<()> {
        job.begin_if_due(
            self.membership.now_ms(),
            &self.settings.current().config.cron,
        );
        let Some(firing) = job.firing.clone() else {
            return self.save(&job, None).await;
        };
        let keeper = Caller::gateway_for(job.tenant.clone(), &job.user_id);
        let is_channel_off = firing.send_at.is_some() && self.is_channel_off(&job);
        let refusal = match firing.send_at.filter(|_| !is_channel_off) {
            None => None,
            Some(_) => match self.fire(&job, &firing).await {
                // An earlier try may have been sent before the job was edited.
                Ok(()) | Err(Error::KeyReused) => {
                    let now = self.membership.now_ms();
                    METRICS
                        .job_delay
                        .observe((now - firing.due_at) as f64 / 1000.0);
                    job.note_sent(now);
                    return self.save(&job, Some(JobAction::Started)).await;
                }
                Err(error) if error.is_momentary() => {
                    job.put_off(self.membership.now_ms());
                    return self.save(&job, None).await;
                }
                Err(error) => Some(error),
            },
        };
        // This is read after a refusal too, because an earlier try may have been accepted.
        let end = match self
            .run_result(&keeper, &job.key_of(&firing), &firing.run_id)
            .await
        {
            Ok(Some(result)) => End::Ran(result.outcome, result.text),
            Ok(None) => {
                job.note_sent(firing.sent_at.unwrap_or(firing.due_at));
                return self.save(&job, None).await;
            }
            Err(Error::SessionNotFound) => match refusal {
                Some(gone @ Error::NoSuchUser) => End::Skipped(gone.to_string()),
                Some(error) => End::Refused(error),
                None if is_channel_off => {
                    End::Skipped("the agent is turned off in its channel".to_owned())
                }
                None => End::Skipped("its session was deleted".to_owned()),
            },
            Err(error) => return Err(error),
        };
        self.conclude(job, &firing, &keeper, end).await
    }

    fn is_channel_off(&self, job: &Job) -> bool {
        let settings = self.settings.current();
        let slack = settings.config.channels.slack();
        let is_off = |id| slack.and_then(|it| it.served_channel(id, false)).is_none();
        job.tenant.channel_id().is_some_and(is_off)
    }

    /// Sends the job's message with what its user may do now.
    async fn fire(&self, job: &Job, firing: &Firing) -> Result<()> {
        let mut caller = self
            .caller_for(&job.tenant, &job.user_id)
            .await?
            .at_most_write();
        if job.tenant.is_channel() {
            caller = caller.in_channel(job.tenant.clone())?;
        }
        if caller.tenant != job.tenant {
            return Err(Error::Invalid(
                "its user now belongs to another tenant".to_owned(),
            ));
        }
        caller.time_zone = Some(job.time_zone.clone());
        let mut message = job.message_for(firing);
        message.options.without_accounts |= job.tenant.is_channel();
        if job.is_isolated() && (job.model.is_some() || job.had_model) {
            let patch = Patch {
                model: Some(job.model.clone()),
                ..Patch::default()
            };
            self.patch(&caller, &message.key, patch, "patch").await?;
        }
        if job.announces {
            self.reply_in_slack(&message.key, &message.run_id).await?;
        }
        self.send(&caller, &mut message).await.map(drop)
    }

    async fn save(&self, job: &Job, action: Option<JobAction>) -> Result<()> {
        if self.store.save_job(job, false, None, None).await?
            && let Some(action) = action
        {
            self.writer.announce_job(job, action);
        }
        Ok(())
    }

    /// The notice is stored before the job, so that a crash between the two cannot lose it.
    async fn conclude(
        &self,
        mut job: Job,
        firing: &Firing,
        keeper: &Caller,
        end: End,
    ) -> Result<()> {
        let run = record_of(&job, firing, &end, self.membership.now_ms());
        let was_enabled = job.enabled;
        let is_done = job.finish(run.clone(), &self.settings.current().config.cron);
        let is_paused = was_enabled && !job.enabled && run.status == JobStatus::Error;
        if is_paused || matches!(end, End::Refused(_)) {
            let (name, error) = (&job.name, run.error.as_deref().unwrap_or_default());
            let text = match is_paused {
                true => format!(
                    "The scheduled job “{name}” is paused, because it has failed {} times in a row. The last error was: {error}",
                    job.failures
                ),
                false => format!("The scheduled job “{name}” could not start: {error}"),
            };
            self.notify(&job, firing, keeper, &text).await?;
        }
        let details = json!({"jobId": job.id, "failures": job.failures});
        let record = is_paused.then(|| keeper.audit_record("cron.pause", None, details));
        if self
            .store
            .save_job(&job, is_done, Some(&run), record.as_ref())
            .await?
        {
            METRICS
                .job_runs
                .with_label_values(&[<&str>::from(run.status)])
                .inc();
            self.writer.announce_job(&job, JobAction::Finished);
            if is_done {
                self.writer.announce_job(&job, JobAction::Removed);
            }
        }
        Ok(())
    }

    /// If the session cannot take the notice, the job's own state still has the error.
    async fn notify(&self, job: &Job, firing: &Firing, keeper: &Caller, text: &str) -> Result<()> {
        if self.require_not_blocked(keeper).is_err() {
            return Ok(());
        }
        let (key, reader) = (job.key_of(firing), job.result_for());
        let run_id = format!("{}:notice", firing.run_id);
        self.reply_in_slack(&key, &run_id).await?;
        let target = Target {
            idempotency_key: Some(&run_id),
            ..(&key).into()
        };
        match self
            .apply(target, |it| {
                commands::notify(it, keeper, &reader, &run_id, text)
            })
            .await
        {
            Err(error) if error.is_momentary() => Err(error),
            _ => Ok(()),
        }
    }
}

fn record_of(job: &Job, firing: &Firing, end: &End, now: i64) -> JobRun {
    let (status, summary, error) = match end {
        End::Ran(Outcome::Final, text) => (JobStatus::Ok, text.as_str(), String::new()),
        End::Ran(Outcome::Error { message, .. }, _) => (JobStatus::Error, "", message.clone()),
        End::Ran(Outcome::Aborted { .. }, text) => (
            JobStatus::Skipped,
            text.as_str(),
            "it was stopped".to_owned(),
        ),
        End::Refused(error) => (JobStatus::Error, "", error.to_string()),
        End::Skipped(reason) => (JobStatus::Skipped, "", reason.clone()),
    };
    let short = |text: &str| Some(headline(text, SUMMARY_CHARS)).filter(|it| !it.is_empty());
    let run_at_ms = firing.sent_at.unwrap_or(now);
    JobRun {
        ts: now,
        job_id: job.id.clone(),
        job_name: job.name.clone(),
        status,
        summary: short(summary),
        error: short(&error),
        run_id: firing.run_id.clone(),
        session_key: firing.session.clone(),
        run_at_ms,
        duration_ms: (now - run_at_ms).max(0),
    }
}
