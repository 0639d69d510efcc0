//! What tools ask of a run: showing a message, and starting, reading and stopping background runs.

use std::time::Duration;

use scopeguard::ScopeGuard;

use super::steps::{ActiveRun, retrying};
use crate::agent::TurnError;
use crate::domain::commands::{self, AbortTarget};
use crate::domain::{self, Caller, JobChange, JobFields, JobRun};
use crate::domain::{ExecRules, Outcome, Run, RunKind, Session};
use crate::jobs::UserJobs;
use crate::store::JobRunFilter;
use crate::tools::{BackgroundRun, Job, ToolHost, TurnFiles};
use crate::transcript::{AbortCause, Content, headline, new_id, show_note};

const TITLE_CHARS: usize = 200;
const JOB_RUNS_LISTED: i64 = 10;
const JOB_START_WAIT: Duration = Duration::from_secs(60);

impl ToolHost for ActiveRun<'_> {
    fn files(&self) -> &TurnFiles {
        &self.files
    }

    fn traceparent(&self) -> Option<&str> {
        self.meter.parent_span()
    }

    async fn exec_rules(&self) -> Result<ExecRules, String> {
        let reading = retrying(|| self.store.exec_rules(&self.task.assignment.key.tenant));
        let file = reading.await.map_err(explain)?;
        let rules = file.map_or(Ok(ExecRules::default()), |file| serde_json::from_str(&file));
        rules.map_err(|_| {
            "Nothing was run: the tenant's rules for commands cannot be read.".to_owned()
        })
    }

    async fn is_always_allowed(&self, fingerprint: &str) -> Result<bool, String> {
        let (Some(run), tenant) = (self.run.get(), &self.task.assignment.key.tenant) else {
            return Ok(false);
        };
        let using = retrying(|| {
            self.store
                .use_standing_approval(tenant, run.person(), fingerprint)
        });
        using.await.map_err(explain)
    }

    async fn send_message(&self, text: String) -> Result<(), String> {
        let shown = show_note(&text);
        self.append(Content::Sent { text }).await.map_err(explain)?;
        self.task.stream.note_sent(shown);
        Ok(())
    }

    async fn jobs(&self) -> Result<Vec<domain::Job>, String> {
        let user = self.user()?;
        self.jobs_of(&user)
            .list()
            .await
            .map_err(|it| it.to_string())
    }

    async fn job_runs(&self, job: Option<&str>) -> Result<Vec<JobRun>, String> {
        let filter = JobRunFilter {
            job,
            status: None,
            oldest_first: false,
            offset: 0,
            limit: JOB_RUNS_LISTED,
        };
        let user = self.user()?;
        let runs = self.jobs_of(&user).runs(&filter).await;
        Ok(runs.map_err(|it| it.to_string())?.0)
    }

    async fn change_job(
        &self,
        mut change: JobChange<JobFields>,
        zone: &str,
    ) -> Result<domain::Job, String> {
        let user = Caller {
            time_zone: Some(zone.to_owned()),
            ..self.user()?
        };
        if let JobChange::Add { key, fields } = &mut change {
            let (run, session) = (self.task.assignment.run, self.session().await?);
            // A turn that is resumed after a crash may make the same call again.
            *key = key.take().map(|key| format!("{run} {key}"));
            fields.agent_id = session.key.agent_id().map(str::to_owned);
            // Nobody would find a result in a one-off session.
            fields.session_key =
                (!session.details.one_off).then(|| session.key.as_str().to_owned());
        }
        let changed = self.jobs_of(&user).change(&change).await;
        Ok(changed.map_err(|it| format!("Nothing was done: {it}"))?.job)
    }

    async fn start_background(&self, job: Job) -> Result<String, String> {
        let (run_id, title) = (
            format!("bg-{}", new_id()),
            headline(&job.title, TITLE_CHARS),
        );
        // The new run's own task takes the job, and may start as soon as the row is committed.
        let jobs = &self.worker.tasks.waiting_jobs;
        jobs.lock().insert(run_id.clone(), job);
        let unless_started = scopeguard::guard((), |()| drop(jobs.lock().remove(&run_id)));
        let starting = self.apply(Some(&run_id), |it| {
            commands::start_background(it, &self.task.assignment, &run_id, &title)
        });
        let started = starting.await.map_err(explain)?;
        started.map_err(|stop| explain(self.stop(stop)))?;
        ScopeGuard::into_inner(unless_started);
        // A run that is deleted before its task starts would leave its job counted as a command.
        let (jobs, id) = (jobs.clone(), run_id.clone());
        tokio::spawn(async move {
            tokio::time::sleep(JOB_START_WAIT).await;
            jobs.lock().remove(&id);
        });
        Ok(run_id)
    }

    async fn background_runs(&self) -> Result<Vec<BackgroundRun>, String> {
        let session = self.session().await?;
        let runs = retrying(|| self.store.background_runs(&session)).await;
        Ok(runs.map_err(explain)?.iter().map(describe).collect())
    }

    async fn read_background(&self, run_id: &str) -> Result<(BackgroundRun, String), String> {
        let run = self.background_run(run_id).await?;
        let (bus, key) = (&self.worker.writer.bus, &self.task.assignment.key);
        let reading = retrying(|| bus.background_output(self.store, key, run.clone()));
        let (run, output) = reading.await.map_err(explain)?;
        let unreachable = || "(The output is on a pod that cannot be reached.)".to_owned();
        Ok((describe(&run), output.unwrap_or_else(unreachable)))
    }

    async fn stop_background(&self, run_id: &str) -> Result<bool, String> {
        let target = AbortTarget {
            run_id: Some(self.background_run(run_id).await?.run_id),
            ..AbortTarget::default()
        };
        let stopping = self.apply(None, |it| {
            commands::stop_background(it, &self.task.assignment, &target)
        });
        let stopped = stopping.await.map_err(explain)?;
        let aborted = stopped.map_err(|stop| explain(self.stop(stop)))?;
        self.worker
            .writer
            .bus
            .abort_runs(aborted.running, AbortCause::Rpc)
            .await;
        Ok(!aborted.run_ids.is_empty())
    }
}

impl ActiveRun<'_> {
    /// Does the work of a background run.
    pub async fn run_job(&self) -> Result<(), TurnError> {
        let job = self
            .worker
            .tasks
            .waiting_jobs
            .lock()
            .remove(&self.task.assignment.run_id);
        let job =
            job.ok_or_else(|| TurnError::failed("its turn was stopped before it could start"))?;
        self.task.output.get_or_init(|| job.output);
        job.work.await.map_err(TurnError::failed)
    }

    fn user(&self) -> Result<Caller, String> {
        let run = self.run.get().ok_or_else(|| explain(TurnError::Stopped))?;
        Ok(Caller::starter_of(
            run,
            self.task.assignment.key.tenant.clone(),
        ))
    }

    fn jobs_of<'a>(&'a self, caller: &'a Caller) -> UserJobs<'a> {
        UserJobs {
            writer: &self.worker.writer,
            settings: &self.settings,
            caller,
        }
    }

    async fn session(&self) -> Result<Session, String> {
        let session = retrying(|| self.store.session(&self.task.assignment.key)).await;
        session
            .and_then(|session| session.ok_or(TurnError::Stopped))
            .map_err(explain)
    }

    async fn background_run(&self, run_id: &str) -> Result<Run, String> {
        let unknown = || {
            format!(
                "this session has no background run {:?}",
                headline(run_id, 100)
            )
        };
        if run_id.contains('\0') {
            return Err(unknown());
        }
        let session = self.session().await?;
        let run = retrying(|| self.store.find_run(&session, run_id))
            .await
            .map_err(explain)?;
        run.filter(|run| run.kind == RunKind::Background)
            .ok_or_else(unknown)
    }
}

fn describe(run: &Run) -> BackgroundRun {
    let status = match run.ending().map(|ending| &ending.outcome) {
        None => "running".to_owned(),
        Some(Outcome::Final) => "finished".to_owned(),
        Some(Outcome::Aborted { .. }) => "stopped".to_owned(),
        Some(Outcome::Error { message, .. }) => format!("failed: {message}"),
    };
    BackgroundRun {
        run_id: run.run_id.clone(),
        title: run.options.title.clone().unwrap_or_default(),
        status,
    }
}

fn explain(error: TurnError) -> String {
    match error {
        TurnError::Stopped => "the run was stopped".to_owned(),
        TurnError::Failed { message, .. } => message,
    }
}
