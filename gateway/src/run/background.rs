//! Background runs: rows outside the session's turn, pinned to the pod that started them.

use claw_protocol::Scope;

use super::holder::{Holder, retrying};
use super::{AbortTarget, Caller, Owns, Runner};
use crate::agent::Halt;
use crate::store::{self, NewRun, Outcome, Run, RunKind, RunOptions, Session, SessionKey};
use crate::tools::{BackgroundRun, Host, Job};
use crate::transcript::{Content, headline, new_id, show_note};

const MAX_BACKGROUND_RUNS: usize = 16;
const TITLE_CHARS: usize = 200;

impl Runner {
    /// The run as it is now, and the end of its output unless that is on a pod that cannot be reached.
    pub async fn background_output(
        &self,
        key: &SessionKey,
        run: Run,
    ) -> store::Result<(Run, Option<String>)> {
        let assignment = run.assignment(key);
        if run.ending.is_none()
            && let Some(output) = self.ask_for_text(assignment.clone()).await
        {
            return Ok((run, Some(output)));
        }
        // It may have ended just now. Its output is stored with its ending, so that is read first.
        let run = self.store.run(&assignment).await?.unwrap_or(run);
        Ok((run, self.store.run_output(&assignment).await?))
    }
}

impl Host for Holder<'_> {
    async fn send_message(&self, text: String) -> Result<(), String> {
        let shown = show_note(&text);
        self.store_entry(Content::Sent { text })
            .await
            .map_err(explain)?;
        self.task.stream.note_sent(shown);
        Ok(())
    }

    async fn start_background(&self, job: Job) -> Result<String, String> {
        let new = NewRun {
            run_id: format!("bg-{}", new_id()),
            kind: RunKind::Background,
            owner: self.task.assignment.owner.clone(),
            request_hash: String::new(),
            entry_id: new_id(),
            options: RunOptions {
                title: Some(headline(&job.title, TITLE_CHARS)),
                ..RunOptions::default()
            },
        };
        // The run's own task picks the job up, and may start as soon as the row is committed.
        let parked = self.runner.tasks.park(&new.run_id, job);
        retrying(|| self.try_start_background(&new))
            .await
            .flatten()
            .map_err(explain)?;
        parked.leave_for_task();
        Ok(new.run_id)
    }

    async fn background_runs(&self) -> Result<Vec<BackgroundRun>, String> {
        let session = self.session().await?;
        let runs = retrying(|| self.runner.store.background_runs(&session))
            .await
            .map_err(explain)?;
        Ok(runs.iter().map(describe).collect())
    }

    async fn read_background(&self, run_id: &str) -> Result<(BackgroundRun, String), String> {
        let run = self.background_run(run_id).await?;
        let key = &self.task.assignment.key;
        let reading = retrying(|| self.runner.background_output(key, run.clone()));
        let (run, output) = reading.await.map_err(explain)?;
        let unreachable = || "(The output is on a pod that cannot be reached.)".to_owned();
        Ok((describe(&run), output.unwrap_or_else(unreachable)))
    }

    async fn stop_background(&self, run_id: &str) -> Result<bool, String> {
        let (run, key) = (
            self.background_run(run_id).await?,
            &self.task.assignment.key,
        );
        // The agent acts for the turn's starter, and may stop only what they may.
        let turn = retrying(|| self.runner.store.run(&self.task.assignment)).await;
        let by_admin = turn
            .map_err(explain)?
            .is_some_and(|turn| turn.options.admin.is_some());
        let agent = Caller {
            tenant: key.tenant.clone(),
            home: None,
            name: "agent".to_owned(),
            owner: self.task.assignment.owner.clone(),
            owns: Owns::None,
            scope: Some(if by_admin { Scope::Admin } else { Scope::Write }),
        };
        if !agent.may_stop(&run.owner) {
            return Err(
                "another user started it, and only they or an admin may stop it".to_owned(),
            );
        }
        let target = AbortTarget {
            key: Some(key.clone()),
            run_id: Some(run.run_id),
            spares_background: false,
        };
        Ok(!self
            .runner
            .abort(&agent, target)
            .await
            .map_err(|error| error.message)?
            .is_empty())
    }
}

impl Holder<'_> {
    /// Runs the job that was parked for this task.
    pub(super) async fn work_in_background(&self) -> Result<(), Halt> {
        let job = self.runner.tasks.unpark(&self.task.assignment.run_id);
        let job = job.ok_or_else(|| Halt::failed("its turn was stopped before it could start"))?;
        self.task.output.get_or_init(|| job.output);
        job.work.await.map_err(Halt::failed)
    }

    async fn try_start_background(&self, new: &NewRun) -> store::Result<Result<(), Halt>> {
        let mut locked = match self.lock().await? {
            Ok(locked) => locked,
            Err(halt) => return Ok(Err(halt)),
        };
        if locked.find_run(&new.run_id).await?.is_some() {
            return Ok(Ok(()));
        }
        if locked
            .runs()
            .iter()
            .filter(|run| run.kind == RunKind::Background)
            .count()
            >= MAX_BACKGROUND_RUNS
        {
            return Ok(Err(Halt::failed(format!(
                "this session already has {MAX_BACKGROUND_RUNS} background runs"
            ))));
        }
        locked
            .start_new(new.clone(), Some(self.runner.membership.id().to_owned()))
            .await?;
        self.runner.commit(locked).await?;
        Ok(Ok(()))
    }

    async fn session(&self) -> Result<Session, String> {
        let session = retrying(|| self.runner.store.session(&self.task.assignment.key)).await;
        session
            .and_then(|session| session.ok_or(Halt::Stopped))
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
        let run = retrying(|| self.runner.store.find_run(&session, run_id))
            .await
            .map_err(explain)?;
        run.filter(|run| run.kind == RunKind::Background)
            .ok_or_else(unknown)
    }
}

fn describe(run: &Run) -> BackgroundRun {
    let status = match run.ending.as_ref().map(|ending| &ending.outcome) {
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

fn explain(halt: Halt) -> String {
    match halt {
        Halt::Stopped => "the run was stopped".to_owned(),
        Halt::Failed { message, .. } => message,
    }
}
