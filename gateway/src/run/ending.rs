//! How a run ends: its last entry, its outcome and the next run's start, in one transaction.

use claw_config::QueueMode;

use super::holder::Holder;
use super::tasks::Stop;
use super::{Runner, queue};
use crate::agent::Halt;
use crate::store::{Assignment, Ending, Locked, Outcome, Result, Run, RunKind, StoreError};
use crate::transcript::{Answer, Body, Compaction, Content, Reply, StopReason, ToolResult, new_id};

/// Where the agent's work has got to.
pub enum Conclusion {
    Replied(Reply),
    Compacted(Option<Compaction>),
    /// A background run's job is done.
    Worked,
    Halted(Halt),
}

pub enum Next {
    Done,
    /// Steering has given the run more to answer.
    Continue,
}

/// Safe to repeat after a commit whose fate is unknown: it decides anew under the lock.
pub async fn store(holder: &Holder<'_>, conclusion: &Conclusion, is_retry: bool) -> Result<Next> {
    let (store, key) = (&holder.runner.store, &holder.task.assignment.key);
    // An abort is told to the holder from under the lock, so a late one would only fail.
    let is_plain =
        matches!(conclusion, Conclusion::Replied(_)) && holder.task.stop_reason().is_none();
    if is_plain && let Some(locked) = holder.lock_late().await? {
        match conclude(holder, locked, conclusion, is_retry).await {
            Err(StoreError::NeedsLock) => {}
            next => return next,
        }
    }
    match store.lock(key).await? {
        Some(locked) => conclude(holder, locked, conclusion, is_retry).await,
        None => Ok(Next::Done),
    }
}

async fn conclude(
    holder: &Holder<'_>,
    mut locked: Locked,
    conclusion: &Conclusion,
    is_retry: bool,
) -> Result<Next> {
    let Holder { runner, task, .. } = *holder;
    let assignment = &task.assignment;
    let entry_id = task.stream.entry_id();
    let is_stored = is_retry && locked.entry(&entry_id).await?.is_some();
    if is_stored {
        holder.note_last_commit_landed();
    }
    let Some(run) = locked.held(assignment).cloned() else {
        return Ok(Next::Done);
    };
    let pod = runner.membership.place(&assignment.key);
    let abort = match task.stop_reason() {
        Some(Stop::Abort(cause)) => run.abort.or(Some(cause)),
        _ => run.abort,
    };
    let mut answers = task.stream.answers();

    let outcome = match (abort, conclusion) {
        (Some(cause), _) => Outcome::Aborted { cause },
        (None, Conclusion::Halted(Halt::Failed { kind, message })) => {
            tracing::warn!(run = run.row, ?kind, "a run failed: {message}");
            Outcome::Error {
                kind: *kind,
                message: message.clone(),
            }
        }
        (None, Conclusion::Worked) => Outcome::Final,
        (None, Conclusion::Halted(Halt::Stopped)) if run.kind == RunKind::Background => {
            Outcome::error("it was stopped along with its pod")
        }
        (None, Conclusion::Halted(Halt::Stopped)) => {
            close_open_calls(&mut locked, &run).await?;
            locked.reassign(run.row, pod, false).await?;
            holder.commit_with_usage(locked).await?;
            return Ok(Next::Done);
        }
        (None, Conclusion::Replied(reply)) => {
            let answer = Content::Assistant(Answer {
                is_repeat: task.stream.is_repeat(reply),
                ..reply.clone().into()
            });
            if !is_stored {
                locked
                    .append(&entry_id, Body::of_run(&run.run_id, answer))
                    .await?;
            }
            // A reply that is stored already, in a run that has not ended, was stored along with steering.
            if queue::absorb(&mut locked, QueueMode::Steer).await? || is_stored {
                holder.commit_with_usage(locked).await?;
                return Ok(Next::Continue);
            }
            answers.push(entry_id.clone());
            Outcome::Final
        }
        (None, Conclusion::Compacted(compaction)) => {
            answers.extend(store_compaction(&mut locked, &run, compaction.as_ref()).await?);
            Outcome::Final
        }
    };
    if outcome != Outcome::Final {
        let partial = match conclusion {
            Conclusion::Replied(reply) => reply.clone(),
            _ => task.stream.partial(),
        };
        answers.extend(store_partial(&mut locked, &run, &outcome, entry_id, partial).await?);
    }
    if let Some(output) = task.output.get() {
        locked.keep_output(run.row, &output.text()).await?;
    }
    locked.end_run(run.row, Ending { outcome, answers }).await?;
    queue::start_next(&mut locked, pod).await?;
    holder.commit_with_usage(locked).await?;
    Ok(Next::Done)
}

impl Runner {
    /// Ends a run whose proper ending the database refuses, with as much as it does take: the text
    /// so far, or only the error, or no entry at all.
    pub(super) async fn end_unstorable(
        &self,
        assignment: &Assignment,
        cause: &str,
        partial: Reply,
    ) -> Result<()> {
        let mut result = Ok(());
        for reply in [Some(partial), Some(Reply::default()), None] {
            result = self.end_with(assignment, cause, reply).await;
            if !matches!(
                result,
                Err(StoreError::Refused(_) | StoreError::Unreadable(_) | StoreError::Duplicate(_))
            ) {
                break;
            }
        }
        result
    }

    async fn end_with(
        &self,
        assignment: &Assignment,
        cause: &str,
        reply: Option<Reply>,
    ) -> Result<()> {
        let Some(mut locked) = self.store.lock(&assignment.key).await? else {
            return Ok(());
        };
        let Some(run) = locked.held(assignment).cloned() else {
            return Ok(());
        };
        let outcome = match run.abort {
            Some(cause) => Outcome::Aborted { cause },
            None => Outcome::error(format!("the reply could not be stored: {cause}")),
        };
        let mut answers = Vec::new();
        if let Some(reply) = reply.filter(|_| run.kind == RunKind::Turn) {
            answers.extend(append_cut_short(&mut locked, &run, &outcome, new_id(), reply).await?);
        }
        locked.end_run(run.row, Ending { outcome, answers }).await?;
        queue::start_next(&mut locked, self.membership.place(&assignment.key)).await?;
        self.commit(locked).await.map(drop)
    }
}

/// Stores what a turn had said when it was aborted or failed, and returns the entry's id. If this
/// attempt has said nothing, that is the draft of an earlier one.
pub async fn store_partial(
    locked: &mut Locked,
    run: &Run,
    outcome: &Outcome,
    mut entry_id: String,
    mut reply: Reply,
) -> Result<Option<String>> {
    if run.kind == RunKind::Compaction && !run.options.silent {
        let text = match outcome {
            Outcome::Error { message, .. } => format!("Nothing was compacted: {message}"),
            _ => "Nothing was compacted: it was stopped.".to_owned(),
        };
        let reply = Body::of_run(&run.run_id, Content::CommandReply { text });
        locked.append(&new_id(), reply).await?;
    }
    if run.kind != RunKind::Turn {
        return Ok(None);
    }
    close_open_calls(locked, run).await?;
    if reply.text.is_empty()
        && (run.attempt > 1 || reply.provider.is_empty())
        && let Some(draft) = locked.draft(run.row).await?
    {
        (entry_id, reply.text) = draft;
    }
    if locked.entry(&entry_id).await?.is_some() {
        // That reply was whole, and is stored with its tool calls.
        (entry_id, reply.text) = (new_id(), String::new());
    }
    append_cut_short(locked, run, outcome, entry_id, reply).await
}

async fn append_cut_short(
    locked: &mut Locked,
    run: &Run,
    outcome: &Outcome,
    entry_id: String,
    reply: Reply,
) -> Result<Option<String>> {
    let answer = match outcome {
        Outcome::Error { message, .. } => Answer {
            reply: Reply {
                stop_reason: StopReason::Error,
                ..reply
            },
            abort: None,
            error: Some(message.clone()),
            is_repeat: false,
        },
        Outcome::Aborted { cause } if !reply.text.is_empty() => Answer {
            reply: Reply {
                stop_reason: StopReason::Aborted,
                ..reply
            },
            abort: Some(*cause),
            error: None,
            is_repeat: false,
        },
        Outcome::Aborted { .. } | Outcome::Final => return Ok(None),
    };
    locked
        .append(
            &entry_id,
            Body::of_run(&run.run_id, Content::Assistant(answer)),
        )
        .await?;
    Ok(Some(entry_id))
}

/// Gives a result to each of the run's last calls that has none, so that no client waits for one.
pub async fn close_open_calls(locked: &mut Locked, run: &Run) -> Result<()> {
    let mut answered = Vec::new();
    let mut next_id = locked
        .session
        .leaf_id
        .clone()
        .filter(|_| run.kind == RunKind::Turn);
    let mut open = Vec::new();
    while let Some(id) = next_id.take().filter(|id| *id != run.entry_id) {
        let Some(found) = locked.entry(&id).await? else {
            break;
        };
        match found.entry.body.content {
            Content::Assistant(answer) => open = answer.reply.tool_calls,
            Content::ToolResult(result) => {
                answered.push(result.call_id);
                next_id = found.parent_id;
            }
            _ => next_id = found.parent_id,
        }
    }
    for call in open {
        // Ids may repeat, so each result answers one call.
        if let Some(index) = answered.iter().position(|id| *id == call.id) {
            answered.swap_remove(index);
        } else {
            locked
                .append(
                    &new_id(),
                    Body::of_run(&run.run_id, Content::ToolResult(ToolResult::unknown(&call))),
                )
                .await?;
        }
    }
    Ok(())
}

/// Returns the run's answer: the reply to `/compact`, or else the compaction itself.
async fn store_compaction(
    locked: &mut Locked,
    run: &Run,
    compaction: Option<&Compaction>,
) -> Result<Option<String>> {
    let mut answer = None;
    let mut text = "There is too little to compact.".to_owned();
    if let Some(compaction) = compaction {
        locked
            .append(
                answer.insert(new_id()),
                Body::new(Content::Compaction(compaction.clone())),
            )
            .await?;
        locked.changed("compact");
        text = format!(
            "Compacted from about {} tokens to about {}.",
            compaction.tokens_before, compaction.tokens_after
        );
    }
    if !run.options.silent {
        locked
            .append(
                answer.insert(new_id()),
                Body::of_run(&run.run_id, Content::CommandReply { text }),
            )
            .await?;
    }
    Ok(answer)
}
