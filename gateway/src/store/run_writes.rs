//! The steps of a run's life: queued, running, ended. Each is taken under the session's lock.

use sqlx::Row;

use super::connection::JsonColumns;
use super::write::{Argument, Write};
use super::{
    Assignment, Ending, Fact, Locked, NewRun, Outcome, Result, Run, RunKind, RunState, run_reads,
    to_json,
};
use crate::transcript::{AbortCause, Body, Content, Shown};

/// How much of a waiting input `pendingInputs` can show.
pub const INPUT_PREVIEW_CHARS: usize = 8000;

/// Takes what follows the columns, and what follows their values.
macro_rules! run_insert {
    ($after_columns:literal, $after_values:literal) => {
        concat!(
            "INSERT INTO runs (tenant, session, run_id, kind, state, pod, attempt, owner, request_hash, entry_id, options,
                 ending, accepted_at, started_at, ended_at, input_preview, input",
            $after_columns,
            " SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17",
            $after_values
        )
    };
}

impl Locked {
    /// The runs that have not ended, in the order accepted.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn turn(&self) -> Option<&Run> {
        self.runs.iter().find(|run| run.holds_turn())
    }

    pub fn queue(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.state == RunState::Queued)
    }

    /// The run, if `assignment` still passes its fence.
    pub fn held(&self, assignment: &Assignment) -> Option<&Run> {
        self.runs.iter().find(|run| run.is_held_by(assignment))
    }

    /// The run that has used this idempotency key, ended or not.
    pub async fn find_run(&mut self, run_id: &str) -> Result<Option<Run>> {
        if self.is_new() {
            Ok(None)
        } else {
            run_reads::find(&mut self.db, &self.session, run_id).await
        }
    }

    /// Adds a run that takes the turn at once, on `pod`.
    pub async fn start_new(&mut self, new: NewRun, pod: Option<String>) -> Result<Assignment> {
        let run = Run {
            pod,
            attempt: 1,
            started_at: Some(self.now),
            ..self.draft_run(new, RunState::Running)
        };
        let run = self.insert(run, None).await?;
        self.runs.push(run);
        Ok(self.announce_start(self.runs.len() - 1))
    }

    /// Adds a run that waits for its turn.
    pub async fn enqueue(&mut self, new: NewRun, input: &Body) -> Result<()> {
        let run = self
            .insert(self.draft_run(new, RunState::Queued), Some(input))
            .await?;
        self.runs.push(run);
        Ok(())
    }

    /// Adds a run that is already over.
    pub async fn record_ended(&mut self, new: NewRun, ending: Ending) -> Result<()> {
        let run = Run {
            ending: Some(ending.clone()),
            ended_at: Some(self.now),
            ..self.draft_run(new, RunState::Ended)
        };
        let run = self.insert(run, None).await?;
        self.announce_end(run, ending);
        Ok(())
    }

    /// Moves a queued run's input to the transcript. If it cannot be read or is refused, that run
    /// ends as an error instead, and this returns false.
    pub async fn admit_input(&mut self, row: i64) -> Result<bool> {
        let select = sqlx::query("SELECT entry_id, input FROM runs WHERE id = $1").bind(row);
        let found = self.db.only_row(select).await?;
        let failure = match found.json("input") {
            Ok(input) => self.try_append(found.try_get("entry_id")?, input).await?,
            Err(unreadable) => Some(unreadable),
        };
        let Some(failure) = failure else {
            return Ok(true);
        };
        tracing::error!(run = row, "a waiting message is lost: {failure}");
        let message = format!(
            "the waiting message could not be used: {}",
            failure.summary()
        );
        self.end_run(row, Outcome::error(message).into()).await?;
        Ok(false)
    }

    /// Gives the turn to a queued run, whose input must have been admitted.
    pub async fn start_queued(&mut self, row: i64, pod: Option<String>) -> Result<()> {
        let update = Write::new(
            "UPDATE runs SET state = 'running', pod = $2, attempt = 1, started_at = $3, input = NULL, input_preview = NULL
             WHERE id = $1",
        );
        self.db
            .defer(update.bind(row).bind(pod.clone()).bind(self.now))
            .await?;
        let index = self.index_of(row);
        let run = &mut self.runs[index];
        (run.state, run.pod, run.attempt, run.started_at) =
            (RunState::Running, pod, 1, Some(self.now));
        self.announce_start(index);
        Ok(())
    }

    /// Gives a running run to `pod` as a new attempt, which fences out the last one.
    pub async fn reassign(
        &mut self,
        row: i64,
        pod: Option<String>,
        after_death: bool,
    ) -> Result<()> {
        let index = self.index_of(row);
        let run = &mut self.runs[index];
        (run.pod, run.attempt, run.resumes) =
            (pod, run.attempt + 1, run.resumes + i64::from(after_death));
        let update =
            Write::new("UPDATE runs SET pod = $2, attempt = $3, resumes = $4 WHERE id = $1");
        self.db
            .defer(
                update
                    .bind(row)
                    .bind(run.pod.clone())
                    .bind(run.attempt)
                    .bind(run.resumes),
            )
            .await?;
        self.assigned.push(run.assignment(&self.session.key));
        Ok(())
    }

    /// Orders a running run's holder to stop. The first cause stands.
    pub async fn flag_abort(&mut self, row: i64, cause: AbortCause) -> Result<()> {
        let index = self.index_of(row);
        let cause = *self.runs[index].abort.get_or_insert(cause);
        let update = Write::new("UPDATE runs SET abort_cause = $2 WHERE id = $1");
        self.db.defer(update.bind(row).bind(to_json(&cause))).await
    }

    pub async fn keep_output(&mut self, row: i64, output: &str) -> Result<()> {
        let update = Write::new("UPDATE runs SET output = $2 WHERE id = $1");
        self.db.defer(update.bind(row).bind(to_json(&output))).await
    }

    pub async fn end_run(&mut self, row: i64, ending: Ending) -> Result<()> {
        let update = Write::new(
            "UPDATE runs SET state = 'ended', ending = $2, ended_at = $3, input = NULL, input_preview = NULL
             WHERE TRUE AND id = $1",
        );
        let update = update.bind(row).bind(to_json(&ending));
        self.db
            .defer(update.bind(Argument::Now(Some(self.now))))
            .await?;
        let run = self.runs.remove(self.index_of(row));
        if run.holds_turn() && run.kind == RunKind::Turn {
            self.session.details.last_status = Some(ending.outcome.session_status().to_owned());
            self.session.details.last_error = match &ending.outcome {
                Outcome::Error { message, .. } => Some(message.clone()),
                _ => None,
            };
        }
        self.announce_end(run, ending);
        Ok(())
    }

    fn index_of(&self, row: i64) -> usize {
        self.runs
            .iter()
            .position(|run| run.row == row)
            .expect("the row was read from this lock's open runs")
    }

    fn announce_start(&mut self, index: usize) -> Assignment {
        let run = &self.runs[index];
        if run.kind == RunKind::Compaction {
            self.facts.push(Fact::Compacting {
                run_id: run.run_id.clone(),
                completed: None,
            });
        }
        if !run.options.silent {
            self.facts.push(Fact::Started {
                run: run.row,
                run_id: run.run_id.clone(),
            });
        }
        let assignment = run.assignment(&self.session.key);
        self.assigned.push(assignment.clone());
        assignment
    }

    fn announce_end(&mut self, run: Run, ending: Ending) {
        if run.kind == RunKind::Compaction {
            let compacted = self
                .appended
                .iter()
                .any(|entry| matches!(entry.body.content, Content::Compaction(_)));
            self.facts.push(Fact::Compacting {
                run_id: run.run_id.clone(),
                completed: Some(compacted),
            });
        }
        if !run.options.silent {
            self.facts.push(Fact::Ended {
                run: run.row,
                run_id: run.run_id,
                attempt: run.attempt,
                ending,
            });
        }
    }

    fn draft_run(&self, new: NewRun, state: RunState) -> Run {
        let NewRun {
            run_id,
            kind,
            owner,
            request_hash,
            entry_id,
            options,
        } = new;
        Run {
            row: 0,
            run_id,
            kind,
            state,
            pod: None,
            attempt: 0,
            resumes: 0,
            owner,
            request_hash,
            entry_id,
            options,
            abort: None,
            ending: None,
            accepted_at: self.now,
            started_at: None,
            ended_at: None,
        }
    }

    async fn insert(&mut self, run: Run, input: Option<&Body>) -> Result<Run> {
        let preview = input
            .and_then(Shown::of)
            .map(|shown| shown.preview(INPUT_PREVIEW_CHARS));
        let reserved = self.late.as_mut().and_then(|late| late.reserved_run.take());
        let insert = Write::new(match reserved {
            Some(_) => run_insert!(", id) OVERRIDING SYSTEM VALUE", ", $18 WHERE TRUE"),
            None => run_insert!(")", " RETURNING id"),
        })
        .bind(self.session.key.tenant.as_str())
        .bind(self.session.row)
        .bind(run.run_id.as_str())
        .bind(run.kind.name())
        .bind(run.state.name())
        .bind(run.pod.clone())
        .bind(run.attempt)
        .bind(run.owner.as_str())
        .bind(run.request_hash.as_str())
        .bind(run.entry_id.as_str())
        .bind(to_json(&run.options))
        .bind(run.ending.as_ref().map(to_json))
        .bind(Argument::Now(Some(run.accepted_at)))
        .bind(Argument::Now(run.started_at))
        .bind(Argument::Now(run.ended_at))
        .bind(preview.as_ref().map(to_json))
        .bind(input.map(to_json));
        let row = match reserved {
            Some(row) => self.db.defer(insert.bind(row)).await.map(|()| row)?,
            None => self
                .db
                .only_row_of("runs", insert.into_statement())
                .await?
                .try_get(0)?,
        };
        Ok(Run { row, ..run })
    }
}
