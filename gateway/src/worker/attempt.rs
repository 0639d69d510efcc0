//! One attempt at a run: it lets the agent work, and stores how that ends.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;

use super::Worker;
use super::steps::{ActiveRun, retrying};
use super::tasks::Task;
use crate::agent::{Answered, Turn, TurnError};
use crate::auth::Offer;
use crate::domain::commands::{self, Conclusion, Next, WorkSoFar};
use crate::domain::{Assignment, Error, ErrorKind, Run, RunKind, RunOptions, Stop, reference};
use crate::store::{self, StoreError};
use crate::traces::{Span, SpanKind};
use crate::transcript::{Answer, Reply};

const ABORT_COMMIT_WAIT: Duration = Duration::from_secs(5);
const REFUSED_ENDING_EVERY: Duration = Duration::from_secs(2);

pub async fn run(worker: &Worker, task: &Task) {
    let active = ActiveRun::new(worker, task);
    // Text that pacing holds back still goes out while the last commit is under way.
    tokio::select! {
        biased;
        () = active.work_until_ended() => {}
        () = task.stream.pace() => unreachable!("pacing never ends"),
    }
    // A run that was reset, deleted or moved has no commit left to carry its last model calls.
    let (calls, assignment) = (active.meter.unstored(), &task.assignment);
    if !calls.is_empty()
        && retrying(|| {
            active
                .store
                .spend(&assignment.key, &calls, worker.writer.membership.now_ms())
        })
        .await
        .is_err()
    {
        tracing::error!(run = assignment.run, "a run's token usage cannot be stored");
    }
}

impl ActiveRun<'_> {
    async fn work_until_ended(&self) {
        let mut span = Span::default();
        loop {
            // Leaving this select drops the agent's future, which closes the model's connection.
            let worked = tokio::select! {
                biased;
                () = self.task.stopping.cancelled() => Err(TurnError::Stopped),
                worked = AssertUnwindSafe(self.work(&mut span)).catch_unwind() => {
                    worked.unwrap_or_else(|_| Err(TurnError::failed("the run failed on a fault in the gateway")))
                }
            };
            let conclusion = worked.unwrap_or_else(|error| match error {
                TurnError::Stopped => Conclusion::Stopped,
                TurnError::Failed { kind, message } => {
                    span.fail(kind.into());
                    Conclusion::Failed(kind, self.with_reference(message))
                }
            });
            match self.finish(&conclusion).await {
                Ok(Next::Continue) => self.task.stream.flush(),
                Ok(Next::Done) | Err(TurnError::Stopped) => return,
                Err(TurnError::Failed { message, .. }) => {
                    return self.end_as_unstorable(&message).await;
                }
            }
        }
    }

    /// The user can quote it to the operator. A background run's failure is for the model.
    fn with_reference(&self, message: String) -> String {
        let run = &self.task.assignment;
        match run.is_background {
            true => message,
            false => format!("{message} (reference {})", reference(&run.key, &run.run_id)),
        }
    }

    fn start_span(&self, run: &Run) -> Span {
        let Assignment { key, attempt, .. } = &self.task.assignment;
        let (parent, agent) = (
            run.options.traceparent.as_deref(),
            &self.settings.agents.of(key).id,
        );
        let mut span = Span::start(
            parent,
            SpanKind::Internal,
            format_args!("invoke_agent {agent}"),
        );
        span.text("gen_ai.operation.name", "invoke_agent")
            .text("gen_ai.agent.name", agent)
            .text("gen_ai.conversation.id", key.as_str())
            .text("claw.tenant", key.tenant.as_str())
            .text("claw.run.id", &run.run_id)
            .count("claw.run.attempt", attempt.unsigned_abs());
        span
    }

    async fn work(&self, span: &mut Span) -> Result<Conclusion, TurnError> {
        let (assignment, membership) = (&self.task.assignment, &self.worker.writer.membership);
        let (run, loaded) = self.load().await?;
        *self.first_load.lock() = Some(loaded);
        self.meter
            .payer
            .get_or_init(|| run.payer(&assignment.key.tenant));
        self.run.get_or_init(|| run.clone());
        if run.kind == RunKind::Background {
            return Box::pin(self.run_job())
                .await
                .map(|()| Conclusion::JobSucceeded);
        }
        self.meter.traceparent.get_or_init(|| {
            *span = self.start_span(&run);
            span.traceparent()
        });
        if membership.is_draining() {
            return Err(self.stop(Stop::HandBack));
        }
        // Time counts from the first attempt's start, so moving to another pod does not extend it.
        let asked = run
            .options
            .timeout_ms
            .map_or(Duration::MAX, Duration::from_millis);
        let limit = self.settings.agents.of(&assignment.key).timeout.min(asked);
        let spent_ms = run.attempt().map_or(0, |it| {
            membership.now_ms() - it.started_at - run.waits.total_ms
        });
        let left = limit.saturating_sub(Duration::from_millis(spent_ms.try_into().unwrap_or(0)));
        tokio::time::timeout(left, self.take_turn(&run))
            .await
            .unwrap_or_else(|_| {
                Err(TurnError::Failed {
                    kind: ErrorKind::Timeout,
                    message: format!("the run timed out at its limit of {limit:?}"),
                })
            })
    }

    async fn take_turn(&self, run: &Run) -> Result<Conclusion, TurnError> {
        let tenant = &self.task.assignment.key.tenant;
        let mut reserving = pin!(self.worker.run_permits.reserve(tenant, 1));
        let _permit = match reserving.as_mut().now_or_never() {
            Some(permit) => permit,
            None => {
                self.first_load.lock().take();
                reserving.await
            }
        };
        let agents = &self.settings.agents;
        let options = self.options_now(run).await?;
        let allowed = agents.require_turn(&self.task.assignment.key, options.groups());
        allowed.map_err(|refusal| TurnError::failed(refusal.to_string()))?;
        let turn = Turn {
            agents,
            agent: agents.of(&self.task.assignment.key),
            options: &options,
            account_user: run.account_user(),
            meter: &self.meter,
            run: self,
        };
        if run.kind == RunKind::Compaction {
            return Box::pin(turn.compact()).await.map(Conclusion::Compacted);
        }
        let answer = match turn.answer().await? {
            Answered::Reply(answer) => *answer,
            Answered::CallsClient => return Ok(Conclusion::CallsClient),
            Answered::Asks(questions) => return Ok(Conclusion::Asks(questions)),
        };
        Ok(Conclusion::Replied(Answer {
            is_repeat: !answer.hands_over_files() && self.task.stream.is_repeat(&answer.reply),
            ..answer
        }))
    }

    /// While a run waited, its starter may have lost groups.
    async fn options_now(&self, run: &Run) -> Result<RunOptions, TurnError> {
        let mut options = run.options.clone();
        let has_waited = options.waiting_bytes.is_some() || run.waits.count > 0;
        if let Some(starter) = options
            .user
            .as_mut()
            .filter(|it| has_waited && !it.groups.is_empty())
        {
            let tenant = &self.task.assignment.key.tenant;
            if let Some(user) = retrying(|| self.store.user(tenant, &run.owner)).await? {
                let grant = self
                    .settings
                    .credentials
                    .grant_for(Some(user.identity), &Offer::default());
                let gone = || TurnError::failed(Error::NoSuchUser.to_string());
                starter.groups = grant.ok_or_else(gone)?.caller.groups;
            }
        }
        Ok(options)
    }

    /// A reply is kept in memory for as long as the database is away.
    async fn finish(&self, conclusion: &Conclusion) -> Result<Next, TurnError> {
        let task = self.task;
        match task.stop_reason() {
            Some(Stop::Superseded) => return Ok(Next::Done),
            Some(Stop::Abort(_)) => {
                // Ending before the abort's commit would start a waiting message that it is to drop.
                let _ = tokio::time::timeout(ABORT_COMMIT_WAIT, task.confirmed.cancelled()).await;
                *self.last_seen.lock().await = None;
            }
            Some(Stop::HandBack) | None => {}
        }
        let progress = || WorkSoFar {
            entry_id: task.stream.entry_id(),
            partial: task.stream.partial(),
            answers: task.stream.answers(),
            output: task.output.get().map(|output| output.text()),
            abort: match task.stop_reason() {
                Some(Stop::Abort(cause)) => Some(cause),
                _ => None,
            },
            tokens: self.meter.calls().tokens,
        };
        let entry_id = task.stream.entry_id();
        self.apply_step(&entry_id, |it, step| {
            commands::finish(it, step, conclusion, &progress())
        })
        .await
    }

    /// Keeps trying until the run has ended, because the sweep would otherwise start it again.
    async fn end_as_unstorable(&self, cause: &str) {
        let (worker, task) = (self.worker, self.task);
        let end = || worker.end_unstorable(&task.assignment, cause, task.stream.partial());
        while retrying(end).await.is_err() {
            tokio::time::sleep(REFUSED_ENDING_EVERY).await;
            if task.stop_reason() == Some(Stop::Superseded)
                || worker.writer.membership.is_draining()
            {
                return;
            }
        }
    }
}

impl Worker {
    /// Ends a run whose proper ending the database refuses, with as much as it accepts: the text so
    /// far, or only the error, or no entry at all.
    pub(super) async fn end_unstorable(
        &self,
        run: &Assignment,
        cause: &str,
        partial: Reply,
    ) -> store::Result<()> {
        let (settings, mut result) = (self.settings.current(), Ok(()));
        for reply in [Some(partial), Some(Reply::default()), None] {
            let ending = self.writer.apply(&settings, &run.key, |it| {
                commands::end_unstorable(it, run, cause, reply.as_ref())
            });
            result = ending.await.map(drop);
            if result.as_ref().err().is_none_or(StoreError::is_transient) {
                break;
            }
        }
        result
    }
}
