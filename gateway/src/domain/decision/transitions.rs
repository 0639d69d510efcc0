//! The only code that changes a run's state.

use claw_config::QueueMode;
use xxhash_rust::xxh3::Xxh3;

use super::{Decided, Decision, Lookup, Undecided};
use crate::domain::{
    Attempt, Caller, Ending, Error, Fact, Outcome, Run, RunKind, RunOptions, RunState, Waits,
};
use crate::transcript::{AbortCause, Body, Content};

impl<'a> Decision<'a> {
    /// A run for the caller's request, which is not part of the session yet.
    pub(in crate::domain) fn new_run<'p>(
        &mut self,
        caller: &Caller,
        run_id: &str,
        request: impl IntoIterator<Item = &'p [u8]>,
        options: RunOptions,
    ) -> Run {
        let mut hasher = Xxh3::new();
        for part in request {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        Run {
            row: 0,
            run_id: run_id.to_owned(),
            kind: RunKind::Turn,
            state: RunState::Queued,
            owner: caller.owner.clone(),
            request_hash: format!("{:x}", hasher.digest128()),
            entry_id: self.new_id(),
            options: RunOptions {
                admin: caller.is_admin().then(|| caller.name.clone()),
                user: caller.as_starter(),
                time_zone: caller.time_zone.clone(),
                ..options
            },
            accepted_at: self.context.now,
            waits: Waits::default(),
        }
    }

    /// The run that the same request made before. Another request under its key is refused.
    pub(in crate::domain) fn earlier_use(&self, new: &Run) -> Result<Option<&'a Run>, Error> {
        match &self.lookups.earlier_run {
            Some(run) if run.request_hash != new.request_hash => Err(Error::KeyReused),
            found => Ok(found.as_ref()),
        }
    }

    /// The session's model, or the one that the run's API client has chosen.
    pub(in crate::domain) fn model_of(&self, run: &Run) -> super::ModelInfo {
        let mut session = self.state().session.clone();
        let chosen = run.options.client.as_ref().and_then(|it| it.model.clone());
        session.details.model = chosen.or(session.details.model);
        (self.context.model_of)(&session, run.options.groups())
    }

    /// Makes the commit depend on the tenant's limits. A run that has to wait does not count as running.
    pub(in crate::domain) fn apply_limits(&mut self, run: &Run) {
        self.changes.budgets = (self.context.budgets_of)(run);
        self.changes.limits = self.context.limits;
        if self.state().turn().is_some() {
            self.changes.limits.max_concurrent_runs = None;
        }
    }

    pub(in crate::domain) fn enqueue(&mut self, run: Run, input: Body) {
        self.changes.queued_input = Some(input);
        self.store_state(run);
    }

    /// Starts a new or a queued run on `pod`.
    pub(in crate::domain) fn start(&mut self, mut run: Run, pod: Option<String>) {
        run.state = RunState::Running(Attempt {
            number: 1,
            pod,
            resumes: 0,
            started_at: self.context.now,
            abort: None,
        });
        if run.options.starts_afresh {
            let session = self.session();
            session.context_start = session.depth;
        }
        let run_id = run.run_id.clone();
        if run.kind == RunKind::Compaction {
            self.changes.facts.push(Fact::Compacting {
                run_id: run_id.clone(),
                completed: None,
            });
        }
        if !run.options.silent {
            self.changes.facts.push(Fact::Started {
                run: run.row,
                run_id,
            });
        }
        self.store_state(run);
    }

    /// Gives a running run to `pod` as a new attempt, after which the last one can store nothing.
    pub(in crate::domain) fn reassign(
        &mut self,
        mut run: Run,
        pod: Option<String>,
        after_death: bool,
    ) {
        if let RunState::Running(attempt) = &mut run.state {
            (attempt.pod, attempt.number) = (pod, attempt.number + 1);
            attempt.resumes += i64::from(after_death);
            self.store_state(run);
        }
    }

    /// Takes a running turn off its pod, for the calls of the reply `reply_id`.
    pub(in crate::domain) fn wait(
        &mut self,
        mut run: Run,
        reply_id: &str,
        until: i64,
    ) -> Decided<()> {
        // Only the last wait's calls can start, so an earlier one must keep none open.
        self.withdraw_approvals_without_results(&run)?;
        if let RunState::Running(attempt) = run.state {
            let last = Attempt {
                pod: None,
                ..attempt
            };
            run.state = RunState::Waiting { last, until };
            run.waits.count += 1;
            (run.waits.since, run.waits.reply_id) = (self.context.now, reply_id.to_owned());
            self.store_state(run);
        }
        Ok(())
    }

    /// Gives a waiting run a new attempt. With `abort`, all that the attempt does is to end the run.
    pub(in crate::domain) fn resume(
        &mut self,
        mut run: Run,
        abort: Option<AbortCause>,
    ) -> Decided<()> {
        let RunState::Waiting { last, .. } = &run.state else {
            return Ok(());
        };
        let attempt = Attempt {
            number: last.number + 1,
            pod: (self.context.pod_after_wait)(&self.state().session),
            abort: last.abort.or(abort),
            ..*last
        };
        if attempt.abort.is_some() {
            self.withdraw_approvals(&run)?;
        }
        run.waits.total_ms += (self.context.now - run.waits.since).max(0);
        run.state = RunState::Running(attempt);
        self.store_state(run);
        Ok(())
    }

    /// Ends a queued run. Any other is only marked, and its pod ends it. The first cause stays.
    pub(in crate::domain) fn abort(&mut self, mut run: Run, cause: AbortCause) -> Decided<()> {
        match &mut run.state {
            RunState::Queued => return self.end(run, Outcome::Aborted { cause }.into()),
            RunState::Waiting { .. } => return self.resume(run, Some(cause)),
            RunState::Running(Attempt { abort, .. }) | RunState::Unknown { abort } => {
                abort.get_or_insert(cause)
            }
            RunState::Ended { .. } => return Ok(()),
        };
        self.store_state(run);
        Ok(())
    }

    /// Ends an open run, or adds one that is already over.
    pub(in crate::domain) fn end(&mut self, mut run: Run, ending: Ending) -> Decided<()> {
        self.withdraw_approvals_without_results(&run)?;
        for id in &ending.answers {
            if self.changes.entries.iter().all(|new| new.entry.id != *id) {
                let earlier = self.entry(id)?.map(|stored| stored.entry.clone());
                self.changes.named_entries.extend(earlier);
            }
        }
        if run.holds_turn() && run.kind == RunKind::Turn {
            let details = &mut self.session().details;
            details.last_status = Some(ending.outcome.session_status().to_owned());
            details.last_error = ending.outcome.error_message().map(str::to_owned);
        }
        if let Some(reader) = &run.options.result_for
            && !matches!(ending.outcome, Outcome::Aborted { .. })
        {
            self.session().note_result_for(&reader.user_id);
        }
        let (run_id, attempt) = (
            run.run_id.clone(),
            run.latest_attempt().map_or(0, |it| it.number),
        );
        if run.kind == RunKind::Compaction {
            let mut contents = self
                .changes
                .entries
                .iter()
                .map(|new| &new.entry.body.content);
            let completed = Some(contents.any(|it| matches!(it, Content::Compaction(_))));
            self.changes.facts.push(Fact::Compacting {
                run_id: run_id.clone(),
                completed,
            });
        }
        if !run.options.silent {
            self.changes.facts.push(Fact::Ended {
                run: run.row,
                run_id,
                attempt,
                ending: ending.clone(),
            });
        }
        run.state = RunState::Ended {
            ending,
            was_started: attempt > 0,
            ended_at: Some(self.context.now),
        };
        self.store_state(run);
        Ok(())
    }

    /// Ends a run, and starts the oldest waiting message on `pod` if the turn is then free.
    pub(in crate::domain) fn end_and_start_next(
        &mut self,
        run: Run,
        ending: Ending,
        pod: Option<String>,
    ) -> Decided<()> {
        self.end(run, ending)?;
        while self.state().turn().is_none() {
            let Some(next) = self.state().queue().next().cloned() else {
                break;
            };
            let collects = next.options.queue_mode == Some(QueueMode::Collect);
            if self.append_input(&next, next.row)? {
                self.start(next, pod.clone());
                if collects {
                    self.join_turn(QueueMode::Collect)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the messages of this mode at the head of the queue to the running turn, and ends their
    /// own runs without a reply. None overtakes an older message. Returns whether there were any.
    pub(in crate::domain) fn join_turn(&mut self, mode: QueueMode) -> Decided<bool> {
        let Some(turn) = self.state().turn() else {
            return Ok(false);
        };
        let joins = |run: &&Run| run.options.queue_mode == Some(mode) && run.may_join(turn);
        let joining: Vec<_> = self.state().queue().take_while(joins).cloned().collect();
        let (last_row, mut has_joined) = (joining.last().map_or(0, |run| run.row), false);
        for run in joining {
            if self.append_input(&run, last_row)? {
                self.end(run, Outcome::Final.into())?;
                has_joined = true;
            }
        }
        Ok(has_joined)
    }

    /// Moves a queued run's message into the transcript. If that is unusable, it ends the run as an
    /// error and returns false. The messages up to `last_row` are needed next, and are read with it.
    fn append_input(&mut self, run: &Run, last_row: i64) -> Decided<bool> {
        match self.lookups.inputs.get(&run.entry_id) {
            None => Err(Undecided::Needs(Lookup::Inputs(run.row..=last_row))),
            Some(Ok(input)) => {
                self.append(&run.entry_id, input.clone());
                Ok(true)
            }
            Some(Err(cause)) => {
                let outcome =
                    Outcome::error(format!("the waiting message could not be used: {cause}"));
                self.end(run.clone(), outcome.into()).map(|()| false)
            }
        }
    }

    /// Puts the run's new state into the open runs and into what is to be stored.
    fn store_state(&mut self, run: Run) {
        let changes = &mut self.changes;
        let open = &mut changes.state.runs;
        match (open.iter().position(|it| it.row == run.row), run.ending()) {
            (Some(index), None) => open[index] = run.clone(),
            (Some(index), Some(_)) => drop(open.remove(index)),
            (None, None) => open.push(run.clone()),
            (None, Some(_)) => {}
        }
        if run.row == 0 {
            changes.new_run = Some(run);
        } else {
            changes.changed_runs.retain(|it| it.row != run.row);
            changes.changed_runs.push(run);
        }
    }
}
